"""Risks beyond what an audit of the context covers."""
