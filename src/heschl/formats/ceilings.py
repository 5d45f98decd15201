"""Noise ceilings: the correlation that a perfect model of the stimulus-driven response reaches."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("ceilings", 1)
_LABELS = ("method", "statement", "coverage")


@dataclass(frozen=True)
class Ceiling:
    """One listener's."""

    method: str  # repeats, listeners or none
    statement: str  # a sentence that says where it comes from, or why there is none
    coverage: float  # the share of the listener's scored samples that it rests on
    channels: list[str]  # those that have a ceiling; none for method none
    rho: NDArray[np.float64]  # (channels,); a negative value is noise around a ceiling near zero


def write_ceilings(path: Path, responses: str, ceilings: Mapping[str, Ceiling]) -> None:
    with FORMAT.create(path) as file:
        file.attrs["responses"] = responses
        for listener, ceiling in ceilings.items():
            group = file.create_group(f"listeners/{listener}")
            group.attrs.update({name: getattr(ceiling, name) for name in _LABELS})
            write_text(group, "channels", ceiling.channels)
            group["rho"] = ceiling.rho


def read_ceilings(path: Path, responses: str) -> dict[str, Ceiling]:
    """By listener. `responses` is the digest of the responses that they must come from."""
    with FORMAT.open(path) as file:
        require_same(path, file.attrs["responses"], responses, "responses")
        return {
            listener: Ceiling(
                channels=read_text(group, "channels"),
                rho=group["rho"][()],
                **{name: group.attrs[name] for name in _LABELS},
            )
            for listener, group in file["listeners"].items()
        }
