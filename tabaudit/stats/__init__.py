"""ROC figures, intervals, calibration and verdicts."""
