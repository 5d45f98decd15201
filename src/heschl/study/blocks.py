"""Reading a run's samples in blocks, so that memory does not grow with its duration."""

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.study.recordings import Recording, read_signals

BLOCK_VALUES = 2**23  # channels x samples that are processed at once
MAX_CACHED_VALUES = 2**25  # a run up to this size is read from its file only once

type SampleRange = tuple[int, int]  # start and exclusive stop


class BlockReader:
    """Reads sample ranges of `channels`. Blocks divide time, because most formats interleave
    channels, and reading one channel then costs as much as reading all."""

    def __init__(self, recording: Recording, channels: list[str]) -> None:
        self.recording, self.channels = recording, channels
        self._raw = recording.open()
        self.info = self._raw.info
        self.block_length = max(1, BLOCK_VALUES // len(channels))
        self._cache: NDArray[np.float64] | None = None
        is_small = len(channels) * int(recording.length) <= MAX_CACHED_VALUES
        if is_small or _has_upsampled_channels(self._raw, channels):
            self._cache = self.read_samples(0, recording.length)

    def read_samples(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return (channels, time). The caller must not modify it."""
        if self._cache is not None:
            return self._cache[:, start:stop]
        return read_signals(self._raw, self.channels, self.recording.path, start, stop)


def _has_upsampled_channels(raw: mne.io.BaseRaw, channels: list[str]) -> bool:
    """Return whether one of `channels` in an EDF, BDF or GDF file is below the file's rate.

    MNE upsamples such a channel separately in each read, which is only correct for a whole file.
    It has no public attribute for a channel's rate.
    """
    header = raw._raw_extras[0]
    if not header or "n_samps" not in header:
        return False
    picks = [raw.ch_names.index(name) for name in channels]
    indices = header["sel"][raw._read_picks[0][picks]]
    return bool(np.any(header["n_samps"][indices] != header["max_samp"]))
