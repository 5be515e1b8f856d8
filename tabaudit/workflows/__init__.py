"""Audit, defend and sweep: where data, models, attacks and defenses meet."""
