"""The version of tabaudit."""

__version__ = "0.1.0"
