"""The game on an estimator: which rows go where, the fits, and what an attacker sees of them."""
