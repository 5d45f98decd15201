"""Verify by the waveforms that two sounds hold the same audio, and find how far that goes.

Similarity is the correlation of complex spectra whose magnitudes are compressed by a square root.
It requires equal phases in weak components too, which two takes of one utterance do not have.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heschl.dsp.audio_fingerprints import FRAME_SIZE, WINDOW

HOP = FRAME_SIZE // 2
_SEED_SIZE = 768  # samples around an anchor, from which the delay and the gain are estimated
_SEED_WINDOW = np.hanning(_SEED_SIZE).astype(np.float32)
_MAX_SEED_LAG = 96  # samples by which corresponding anchors may differ
_LAG_OVERSAMPLING = 8
_MIN_SEED_SIMILARITY = 0.6
_MIN_FRAME_SIMILARITY = 0.6  # frames above it lengthen a match, and frames below it end one
_MAX_SCORE_DROP = 2.0  # about four loud frames of unrelated audio
_FIRST_BLOCK_FRAMES, _MAX_BLOCK_FRAMES = 16, 1024
_FULL_WEIGHT_LEVEL = 0.3  # quieter frames, in amplitude relative to the seed, weigh less
# Codec noise changes phases more than magnitudes. Two utterances that were vocoded with one
# carrier differ in their magnitudes alone.
_MAX_EXCESS_MAGNITUDE_ERROR = 0.02


@dataclass(frozen=True)
class Signal:
    """A resampled sound with a peak of 1. `read(start, stop)` returns samples within `length`."""

    length: int
    read: Callable[[int, int], NDArray[np.float32]]


class Alignment(NamedTuple):
    """Samples `start` to `stop` of one signal lie `shift` samples later in the other."""

    start: int
    stop: int
    shift: float
    similarity: float  # 0 if only the carrier is the same


def align_signals(signal: Signal, anchor: int, source: Signal, shift: int) -> Alignment | None:
    """Return the span around `anchor` that `source` also holds, at about `shift`, or None."""
    start = anchor - _SEED_SIZE // 2
    segments = _read_overlap(signal, source, shift, start, start + _SEED_SIZE)
    first, second = _compress_magnitudes(np.fft.rfft(segments * _SEED_WINDOW))
    norm_product = np.linalg.norm(first) * np.linalg.norm(second)
    correlation = np.fft.irfft(second * first.conj(), _SEED_SIZE * _LAG_OVERSAMPLING)
    lags = np.arange(-_MAX_SEED_LAG * _LAG_OVERSAMPLING, _MAX_SEED_LAG * _LAG_OVERSAMPLING + 1)
    lag = int(lags[np.abs(correlation[lags]).argmax()])
    peak = correlation[lag] * len(correlation) / 2
    if abs(peak) <= _MIN_SEED_SIMILARITY * norm_product:
        return None
    exact_shift = shift + lag / _LAG_OVERSAMPLING
    comparison = _FrameComparison(signal, source, exact_shift, anchor, float(np.sign(peak)))
    before_count, before_sums = comparison.extend_match(-1)
    after_count, after_sums = comparison.extend_match(1)
    first_energy, second_energy, product, magnitude_product = before_sums + after_sums
    energy = np.sqrt(first_energy * second_energy)
    if not energy:
        return None
    magnitude_error = 1 - magnitude_product / energy
    phase_error = (magnitude_product - product) / energy
    is_copy = magnitude_error - phase_error <= _MAX_EXCESS_MAGNITUDE_ERROR
    start = max(anchor - before_count * HOP - HOP // 2, 0, -round(exact_shift))
    stop = anchor + after_count * HOP - HOP // 2
    stop = min(stop, signal.length, source.length - round(exact_shift))
    return Alignment(start, stop, exact_shift, float(product / energy) if is_copy else 0.0)


class _FrameComparison:
    """Compares frames of two aligned signals. Frame 0 is centred on the anchor."""

    def __init__(
        self, signal: Signal, source: Signal, shift: float, anchor: int, polarity: float
    ) -> None:
        self._signal, self._source, self._shift = signal, source, round(shift)
        self._anchor = anchor
        phases = 2j * np.pi * (shift - self._shift) * np.fft.rfftfreq(FRAME_SIZE)
        self._rotation = (polarity * np.exp(phases)).astype(np.complex64)
        self._scales = np.ones(2)
        self._scales = 1 / np.maximum(self._compare_frames(-2, 3)[:2].mean(1), 1e-30)

    def extend_match(self, direction: int) -> tuple[int, NDArray]:
        """Return how many frames match from the anchor on, and the sums of their measures.

        Each frame adds to a score, and the match ends where that peaked before it dropped.
        """
        limit = self._anchor if direction < 0 else self._signal.length - self._anchor
        limit = limit // HOP + 1
        frame_count, block_size = 0, _FIRST_BLOCK_FRAMES
        totals, best_totals, best_count = np.zeros(5), np.zeros(5), 0
        while frame_count < limit:
            stop = frame_count + block_size
            bounds = (frame_count, stop) if direction > 0 else (-stop, -frame_count)
            measures = self._compare_frames(*bounds)
            first_energy, second_energy, product, _ = measures
            energy = (first_energy + second_energy) / 2
            scores = product - _MIN_FRAME_SIMILARITY * energy
            scores /= np.maximum(energy, _FULL_WEIGHT_LEVEL)
            rows = np.column_stack([scores, *measures])
            sums = totals + np.cumsum(rows[::direction], 0)
            peaks = np.maximum(np.maximum.accumulate(sums[:, 0]), best_totals[0])
            (drops,) = np.nonzero(sums[:, 0] < peaks - _MAX_SCORE_DROP)
            index = int(sums[: drops[0] + 1 if len(drops) else None, 0].argmax())
            if sums[index, 0] > best_totals[0]:
                best_totals, best_count = sums[index], frame_count + index + 1
            if len(drops):
                break
            totals, frame_count = sums[-1], stop
            block_size = min(2 * block_size, _MAX_BLOCK_FRAMES)
        return best_count, best_totals[1:]

    def _compare_frames(self, first_frame: int, stop_frame: int) -> NDArray:
        """Return each signal's energy, their product and that of their magnitudes, by frame."""
        start, stop = self._anchor + (first_frame - 1) * HOP, self._anchor + stop_frame * HOP
        hops = _read_overlap(self._signal, self._source, self._shift, start, stop)
        hops = hops.reshape(2, -1, HOP)
        frames = np.concatenate([hops[:, :-1], hops[:, 1:]], 2)
        first, second = _compress_magnitudes(np.fft.rfft(frames * WINDOW))
        second *= self._rotation
        sums = [np.vecdot(first, first), np.vecdot(second, second), np.vecdot(second, first)]
        sums.append(np.vecdot(np.abs(first), np.abs(second)))
        product_scale = np.sqrt(self._scales.prod())
        scales = np.array([*self._scales, product_scale, product_scale])
        return np.real(sums) * scales[:, None]


def _read_overlap(signal: Signal, source: Signal, shift: int, start: int, stop: int) -> NDArray:
    """Return a span of both signals as (2, samples), with zeros wherever either has ended."""
    result = np.zeros((2, stop - start), np.float32)
    first, last = max(start, 0, -shift), min(stop, signal.length, source.length - shift)
    if first < last:
        result[0, first - start : last - start] = signal.read(first, last)
        result[1, first - start : last - start] = source.read(first + shift, last + shift)
    return result


def _compress_magnitudes(spectra: NDArray) -> NDArray:
    return spectra / np.sqrt(np.abs(spectra) + 1e-12)
