"""A run's window statistics: a small summary in which artefacts and trends are found."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.dsp.windows import compute_window_length, compute_window_statistics
from heschl.study.blocks import BlockReader, SampleRange


@dataclass(frozen=True)
class Activity:
    """Statistics of windows that cover a run's valid segments without overlap, in time order."""

    starts: NDArray[np.int64]  # (windows,), in samples
    stops: NDArray[np.int64]
    means: NDArray[np.float64]  # (channels, windows), as are the following
    stds: NDArray[np.float64]
    min_slopes: NDArray[np.float64]
    max_slopes: NDArray[np.float64]

    def find_windows(self, start: int, stop: int) -> slice:
        """Return the windows that lie entirely between the samples `start` and `stop`."""
        first = int(np.searchsorted(self.starts, start))
        return slice(first, max(first, int(np.searchsorted(self.stops, stop, "right"))))

    def compute_overlap_mask(self, ranges: list[SampleRange]) -> NDArray[np.bool_]:
        """Return whether each window overlaps any of `ranges`."""
        overlaps = np.zeros(len(self.starts), bool)
        for start, stop in ranges:
            first = np.searchsorted(self.stops, start, "right")
            overlaps[first : np.searchsorted(self.starts, stop)] = True
        return overlaps


def measure_activity(reader: BlockReader, segments: list[SampleRange]) -> Activity:
    """Read every sample of `segments` once. Raise InputError if one is not finite."""
    window_length = compute_window_length(reader.recording.sfreq)
    block_length = window_length * max(1, reader.block_length // window_length)
    starts = [np.arange(start, stop, window_length) for start, stop in segments]
    stops = [
        np.minimum(window_starts + window_length, stop)
        for window_starts, (_, stop) in zip(starts, segments, strict=True)
    ]
    statistics = np.empty((4, len(reader.channels), sum(map(len, starts))))
    position = 0
    for start, stop in segments:
        for first in range(start, stop, block_length):
            # A window's statistics can depend on its neighbours in the adjacent blocks.
            read_start = max(start, first - 2 * window_length)
            values = reader.read_samples(
                read_start, min(stop, first + block_length + window_length)
            )
            with np.errstate(invalid="ignore", over="ignore"):
                block = compute_window_statistics(values, window_length)
            if not np.isfinite(block[0]).all():
                _validate_finite(values, read_start, reader)
            del values  # before the next block is read
            skipped_count = (first - read_start) // window_length
            block = block[..., skipped_count : skipped_count + block_length // window_length]
            statistics[..., position : position + block.shape[2]] = block
            position += block.shape[2]
    empty = np.empty(0, np.int64)
    return Activity(np.concatenate([empty, *starts]), np.concatenate([empty, *stops]), *statistics)


def _validate_finite(values: NDArray, start: int, reader: BlockReader) -> None:
    is_finite = np.isfinite(values)
    for channel in np.flatnonzero(~is_finite.all(1)):
        seconds = (start + np.argmin(is_finite[channel])) / reader.recording.sfreq
        raise InputError(
            f"{reader.recording.path}: channel {reader.channels[channel]} is NaN or infinite at "
            f"{seconds:g} s. Mark the channel bad in channels.tsv, "
            "or cover that time with a BAD annotation."
        )
