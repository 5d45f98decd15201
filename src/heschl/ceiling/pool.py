"""Responses pooled by the moment of audio that they belong to.

If two hearings are one signal plus independent noise, their correlation is the signal's share of
the variance. A model that knew the signal would correlate with one hearing at the root of that.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_BLOCK = 512  # rows at a time, which stay in the processor's cache


class Pool:
    """Sums of standardised responses by (position in the audio, channel)."""

    def __init__(self, positions: int, channels: int) -> None:
        self._sums = np.zeros((positions, channels), np.float32)
        self._counts = np.zeros((positions, channels), np.float32)

    def add(self, positions: NDArray, channels: list[int], values: NDArray) -> None:
        """`values` is (rows, channels), and `positions` gives each row's."""
        if not channels:
            return
        heard, _, counts, sums = _totals(positions, values)
        source = np.full(self._sums.shape[1], -1)
        source[channels] = range(len(channels))
        for block in _blocks(heard):  # taking columns is far faster than assigning to them
            self._sums[heard[block]] += sums[block].take(source, 1) * (source >= 0)
            self._counts[heard[block]] += counts[block] * (source >= 0)

    def agreement(
        self, positions: NDArray, channels: list[int], values: NDArray
    ) -> tuple[NDArray, NDArray]:
        """For rows that were added: each channel's ceiling from all the others, and its rows."""
        _, index, counts, sums = _totals(positions, values)
        return _ceiling(
            (
                values[block],
                self._sums[positions[block]].take(channels, 1) - sums[index[block]],
                self._counts[positions[block]].take(channels, 1) - counts[index[block]],
            )
            for block in _blocks(values)
        )


def repeat_agreement(positions: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """Each channel's ceiling from the rows that share a position, and how many those are."""
    _, index, counts, sums = _totals(positions, values)
    return _ceiling(
        (values[block], sums[index[block]] - values[block], counts[index[block]] - 1)
        for block in _blocks(values)
    )


def _blocks(rows: NDArray) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK))


def _totals(positions: NDArray, values: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The different positions, which of them each row has, and their counts and sums."""
    heard, index, counts = np.unique(positions, return_inverse=True, return_counts=True)
    members = csr_array((np.ones(len(index), values.dtype), (index, np.arange(len(index)))))
    return heard, index, counts.astype(values.dtype)[:, None], members @ values


def _ceiling(blocks: Iterator[tuple[NDArray, NDArray, NDArray]]) -> tuple[NDArray, NDArray]:
    """From blocks of values, the sum of each value's other hearings, and their number."""
    rows, own, squares, other, products = np.sum([_moments(*block) for block in blocks], 0)
    mean = own / np.maximum(rows, 1)
    covariance, variance = products - mean * other, squares - mean * own
    share = np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 0)
    # The sign stays: cutting off the negative estimates would raise the mean of noise.
    return np.sign(share) * np.sqrt(np.minimum(np.abs(share), 1)), rows


def _moments(values: NDArray, rest: NDArray, others: NDArray) -> NDArray:
    shared = np.broadcast_to(np.minimum(others, 1), values.shape)
    own, other = values * shared, rest * shared / np.maximum(others, 1)
    return np.array([each.sum(0) for each in (shared, own, own * own, other, own * other)], float)
