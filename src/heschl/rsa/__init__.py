"""Stage `rsa`: searchlight representational similarity analysis (Wingfield et al. 2017)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heschl.rsa.searchlight import searchlight_rdms

__all__ = ["searchlight_rdms"]


def __getattr__(name: str) -> Any:
    # Every command reads `heschl.rsa.settings`, and most should not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("heschl.rsa.searchlight").searchlight_rdms
