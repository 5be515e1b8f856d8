"""Privacy audits for tabular foundation models."""

from importlib import import_module
from typing import TYPE_CHECKING

from tabaudit.version import __version__ as __version__

if TYPE_CHECKING:
    from tabaudit.api import *  # noqa: F403
else:
    # Loaded on first use, so that `tabaudit --help` does not wait for torch.
    def __getattr__(name):
        api = import_module("tabaudit.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'tabaudit' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__():
        return import_module("tabaudit.api").__all__
