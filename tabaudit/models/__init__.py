"""Names to estimators, one adapter for each model family, and attention capture."""
