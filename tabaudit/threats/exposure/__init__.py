"""Which rows an attacker who sees only predictions finds, and why."""
