"""Stage `trf`, and the ridge solvers behind it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heschl.trf.banded import BandedFit, cross_validate_banded
    from heschl.trf.ridge import Fit, cross_validate

__all__ = ["BandedFit", "Fit", "cross_validate", "cross_validate_banded"]


def __getattr__(name: str) -> Any:
    # Every command reads `heschl.trf.settings`, and most should not wait for torch.
    if name in __all__:
        module = "banded" if "banded" in name.lower() else "ridge"
        return getattr(import_module(f"heschl.trf.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
