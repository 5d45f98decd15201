"""Fingerprints that propose where two sounds hold the same audio.

An anchor is a local peak of a sound's energy, so it moves with the audio wherever a file begins.
Its fingerprint is 256 signs of fixed projections of the spectrogram around it, which gain,
polarity and lossy codecs hardly change.
"""

from functools import cache
from math import gcd

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

RATE = 4000  # Hz; every supported sampling rate and codec preserves the waveform below 2 kHz
FRAME_SIZE = 192  # samples
WINDOW = np.hanning(FRAME_SIZE + 2)[1:-1].astype(np.float32)

# Hz. The gain rises between the first two, which weakens hum and a voice's fundamental.
_BAND_EDGES = (100, 600, 1800, 1950)
_BLOCK_SECONDS = 16  # resampled at a time
_MARGIN_SECONDS = 0.05  # around a block, for the filter's impulse response
_ENERGY_HOP = 4  # samples
_PEAK_WIDTH, _CONTEXT_WIDTH, _ANCHOR_RADIUS = 17, 65, 12  # hops
_MIN_ANCHOR_ENERGY = 1e-4  # relative to the sound's maximum
_FRAME_OFFSETS = np.array([-144, -48, 48, 144])  # samples from an anchor to its frames' centres
_BLOCK_ANCHORS = 2048  # fingerprinted at a time
_BIT_COUNT = 256
_NEIGHBOUR_COUNT = 4
_MAX_DISTANCE = 64  # bits
_MIN_SELF_DISTANCE = RATE  # samples between two anchors of one sound


def resample_for_matching(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    """Return the band of `_BAND_EDGES` at `RATE`, without delay and without scipy.signal."""
    divisor = gcd(rate, RATE)
    down, up = rate // divisor, RATE // divisor
    # Lengths count periods of `down` input samples, each of which gives `up` output samples.
    margin, block = int(np.ceil(_MARGIN_SECONDS * divisor)), _BLOCK_SECONDS * divisor
    period_count = -(-len(samples) // down)
    parts = []
    for first in range(0, period_count, block):
        start, stop = max(0, first - margin), min(first + block, period_count)
        size = _round_up_to_fast_size(stop + margin - start + margin)
        spectrum = np.fft.rfft(samples[start * down : (stop + margin) * down], size * down)
        frequencies = np.fft.rfftfreq(size * up, 1 / RATE)
        gains = np.interp(frequencies, _BAND_EDGES, (0, up / down, up / down, 0))
        resampled = np.fft.irfft(spectrum[: len(gains)] * gains.astype(np.float32), size * up)
        parts.append(resampled[(first - start) * up : (stop - start) * up])
    return np.concatenate(parts)[: -(-len(samples) * up // down)]


def _round_up_to_fast_size(size: int) -> int:
    """Return the next of 8 to 16 times a power of two, which has only small prime factors."""
    step = 1 << max(0, size.bit_length() - 4)
    return -(-size // step) * step


def find_anchors(signal: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return the sample indices at which the energy peaks relative to its surroundings."""
    hops = signal[: len(signal) // _ENERGY_HOP * _ENERGY_HOP].reshape(-1, _ENERGY_HOP)
    if len(hops) < _CONTEXT_WIDTH or not hops.any():
        return np.zeros(0, np.int64)
    energy = np.einsum("ij,ij->i", hops, hops, dtype=float)
    peak, context = (
        np.convolve(energy, np.hanning(width) / np.hanning(width).sum(), "same")
        for width in (_PEAK_WIDTH, _CONTEXT_WIDTH)
    )
    floor = _MIN_ANCHOR_ENERGY * context.max()
    contrast = peak / (context + floor)
    neighbourhoods = sliding_window_view(np.pad(contrast, _ANCHOR_RADIUS), 2 * _ANCHOR_RADIUS + 1)
    is_rising = np.diff(contrast, prepend=0) > 0
    indices = np.flatnonzero(is_rising & (np.diff(contrast, append=0) <= 0) & (context > floor))
    return indices[neighbourhoods[indices].argmax(1) == _ANCHOR_RADIUS] * _ENERGY_HOP


def compute_fingerprints(signal: NDArray[np.float32], anchors: NDArray) -> NDArray[np.uint64]:
    """Return each anchor's bits, as (anchors, 4)."""
    margin = FRAME_SIZE // 2 + _FRAME_OFFSETS[-1]
    frames = sliding_window_view(np.pad(signal, margin), FRAME_SIZE)
    bits = np.zeros((len(anchors), _BIT_COUNT // 8), np.uint8)
    for first in range(0, len(anchors), _BLOCK_ANCHORS):
        block = slice(first, first + _BLOCK_ANCHORS)
        starts = anchors[block, None] + _FRAME_OFFSETS + _FRAME_OFFSETS[-1]
        patches = np.sqrt(np.abs(np.fft.rfft(frames[starts] * WINDOW)))
        bits[block] = np.packbits(patches.reshape(len(starts), -1) @ _create_projections() > 0, 1)
    return bits.view("<u8")


@cache
def _create_projections() -> NDArray[np.float32]:
    """Return (frames * frequencies, bits). The rows ignore what most spectrograms have in common.

    That is their smooth spectral envelope, and most of what stays constant between frames.
    """
    shape = (_BIT_COUNT, len(_FRAME_OFFSETS), FRAME_SIZE // 2 + 1)
    weights = np.random.default_rng(0).standard_normal(shape)
    weights -= 0.8 * weights.mean(1, keepdims=True)
    bins = np.arange(shape[2])
    smoothing = np.exp(-0.5 * ((bins[:, None] - bins) / 4) ** 2)
    weights -= weights @ (smoothing / smoothing.sum(1, keepdims=True))
    return weights.reshape(_BIT_COUNT, -1).T.astype(np.float32)


def find_nearest_earlier(
    fingerprints: NDArray[np.uint64], positions: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Return the anchors that resemble an earlier one, the nearest of those, and the distances.

    `positions` are the anchors' ascending sample indices in all sounds, laid end to end with gaps.
    The anchors are sorted by each of 16 parts of their fingerprints in turn, and each is compared
    with a fixed number of neighbours in that order. So the cost is O(n log n) for any audio.
    """
    count = len(fingerprints)
    # The distance and the index are one number, so that a tie goes to the earliest anchor.
    no_match = (_MAX_DISTANCE + 1) * count
    best = np.full(count, no_match)
    words = fingerprints.view("<u2")
    for index in range(words.shape[1]):
        keys = words[:, index].astype(np.uint32) << 16 | words[:, index - 1]
        order = np.argsort(keys, kind="stable")
        columns = np.ascontiguousarray(fingerprints[order].T)
        for step in range(1, _NEIGHBOUR_COUNT + 1):
            distances = np.bitwise_count(columns[:, step:] ^ columns[:, :-step]).sum(0, np.int16)
            rows = np.flatnonzero(distances <= _MAX_DISTANCE)
            earlier, later = np.sort([order[rows], order[rows + step]], 0)
            is_apart = positions[later] - positions[earlier] >= _MIN_SELF_DISTANCE
            ranks = distances[rows].astype(np.int64) * count + earlier
            np.minimum.at(best, later[is_apart], ranks[is_apart])
    matched = np.flatnonzero(best < no_match)
    return matched, best[matched] % count, best[matched] // count
