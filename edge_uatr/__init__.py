"""Classify ships from a hydrophone."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_uatr.common.errors import UatrError
    from edge_uatr.core.verdict import Window
    from edge_uatr.model.classifier import Classifier

__version__ = "0.3.0"
__all__ = ["Classifier", "UatrError", "Window"]


def __getattr__(name: str) -> object:
    # Late, so that the command line can set NumPy's thread count before NumPy loads.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("edge_uatr.model.classifier"), name)
