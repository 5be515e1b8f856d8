"""The test of one defended file against fresh draws of its defense."""

from tabaudit.results.base import Interval, Result


class FileTest(Result):
    """The signal that best tells the file's own members from the reserved rows."""

    signal: str
    """Its name."""
    auc: float
    """Its AUC. It is the largest of many, so it lies above 0.5 by chance alone."""
    auc_interval: Interval
    """An interval that holds for all the signals at once, with 99.9% confidence."""
    auc_of_draws: float
    """The upper end for the strongest attack on the draws. The interval must reach below it."""
    signals: int
    """How many signals were tried."""
