"""Measurements behind the figures in docs/. Each takes a folder of tables."""
