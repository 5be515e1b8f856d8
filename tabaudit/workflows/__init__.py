"""Audit, defend and sweep: from a request to a result."""
