"""The typed, frozen values that a run produces. JSON, pages and MLflow are views of them."""
