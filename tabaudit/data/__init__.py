"""Files to a typed table, and which rows go into which context."""
