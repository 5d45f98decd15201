"""Channel names and types, and the positions that standard names imply."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.formats.responses import INTRACRANIAL

MEG_TYPES = ("mag", "grad")
ELECTRODE_TYPES = ("eeg", *INTRACRANIAL)
BRAIN_TYPES = (*MEG_TYPES, *ELECTRODE_TYPES)
_MAX_LISTED_NAMES = 8


def channel_key(name: str) -> str:
    """The same for Fz and FZ, for MEG 0113 and MEG0113, and for a CTF channel at any site."""
    return re.sub(r"^(m[lrz][cfopt]\d\d|uadc\d+)-\d+$", r"\1", name.casefold().replace(" ", ""))


def format_names(names: Iterable[str]) -> str:
    """Join the first few names for a message."""
    names = list(names)
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES} more"
    return text


def get_types(info: mne.Info) -> dict[str, str]:
    return dict(zip(info.ch_names, info.get_channel_types(), strict=True))


def get_positions(info: mne.Info, names: Sequence[str]) -> NDArray[np.float64]:
    """Return (channels, 3) in metres, MEG in the device frame, and NaN where unknown."""
    by_name = {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    positions = np.array([by_name[name] for name in names], float).reshape(-1, 3)
    positions[~(np.isfinite(positions).all(1) & positions.any(1))] = np.nan
    return positions


def find_biosemi_montage(names: Sequence[str]) -> str | None:
    """BioSemi's banks A to H reuse names of the 10-10 system, such as C3, for other positions."""
    bank_count = sum(f"{letter}32" in names for letter in "ABCDEFGH")
    return f"biosemi{32 * bank_count}" if bank_count in (4, 5, 8) else None


@cache
def read_montage(name: str) -> dict[str, NDArray[np.float64]]:
    """Return the head-frame positions of one of MNE's standard montages, by channel key."""
    montage = mne.channels.make_standard_montage(name)
    montage.apply_trans(mne.channels.compute_native_head_t(montage), verbose="error")
    positions = montage.get_positions()["ch_pos"]
    return {channel_key(label): position for label, position in positions.items()}
