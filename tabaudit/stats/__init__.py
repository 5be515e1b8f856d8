"""ROC figures, intervals and calibration."""
