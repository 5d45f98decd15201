"""From a recording to its filtered response on any time grid, one block at a time."""

from itertools import pairwise
from math import ceil, floor, inf
from typing import NamedTuple

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.dsp.decimate import ANTIALIAS_TAPS, filter_and_decimate
from heschl.dsp.resample import CROSSINGS, resample
from heschl.dsp.windows import compute_window_length
from heschl.formats.soundtracks import first_sample
from heschl.study import blocks
from heschl.study.blocks import BlockReader, SampleRange
from heschl.study.recordings import Recording
from heschl.study.sensors import mixing
from heschl.study.settings import StudySettings
from heschl.study.trends import Trend

Span = tuple[float, float]  # seconds from the recording's first sample, on the audio's clock
_GROUP_VALUES = 2**18  # channels x samples that are filtered or mixed at once
_MIN_BLOCK_MARGINS = 4  # a block's length in filter margins, which limits repeated work
_HAMMING_LENGTH_FACTOR = 3.3  # a filter's duration times its narrowest transition bandwidth
_WINDOW_BYTES = 90  # for each channel and window of a scan, with temporary arrays


class _Block(NamedTuple):
    output_range: SampleRange  # where it is evaluated
    input_range: SampleRange  # with the margins that filtering and resampling need
    step: int  # its decimation factor
    trend: Trend


class Signals:
    """One run, to be evaluated at `sampling_rate`.

    The segment of each of `trends` is filtered as a recording of its own, so nothing under a
    BAD span or an artefact can reach the rest. Two blocks are cached: evaluate in time order.
    """

    def __init__(
        self, reader: BlockReader, trends: list[Trend], study: StudySettings, sampling_rate: float
    ) -> None:
        self._reader, self._output_rate = reader, sampling_rate
        self._input_rate = reader.recording.rate
        self._taps = _design_filter(reader.recording, study)
        self._mixing = mixing(reader.info, reader.channels, study, reader.recording)
        self._keeps_offsets = study.highpass is None and not study.detrend
        self._blocks = [block for trend in trends for block in self._divide_segment(trend)]
        self._cache: dict[int, NDArray[np.float64]] = {}

    def evaluate(self, start: float, count: int) -> tuple[NDArray, NDArray[np.bool_]]:
        """Return (time, channels) at `count` times from `start` on, and which times are valid."""
        input_rate, output_rate = self._input_rate, self._output_rate
        data = np.zeros((count, len(self._reader.channels)), np.float32)
        valid = np.zeros(count, bool)
        for index, block in enumerate(self._blocks):
            if rows := _covered(block.output_range, input_rate, start, output_rate, count):
                offset = rows.start / output_rate - (block.input_range[0] / input_rate - start)
                data[rows.start : rows.stop] = resample(
                    self._get_block(index).T,
                    input_rate / block.step,
                    offset,
                    output_rate,
                    len(rows),
                )
                valid[rows.start : rows.stop] = True
        return data, valid

    def _divide_segment(self, trend: Trend) -> list[_Block]:
        start, stop = trend.start, trend.stop
        spacing = self._input_rate / self._output_rate
        step = floor(spacing / 2)
        resampling_margin = ceil(CROSSINGS * max(spacing, 1)) + 2 * step
        filter_margin = 0 if self._taps is None else len(self._taps) // 2
        margin = resampling_margin + filter_margin + ANTIALIAS_TAPS * step
        end_length = 2 * resampling_margin + filter_margin

        head, tail, first, last = [], [], start, stop - 1
        if self._taps is None or step < 2 or stop - start <= 3 * end_length:
            step = 1
        else:  # resampling continues a segment by its end values, which need the full rate
            first, last = start + resampling_margin, stop - 1 - resampling_margin
            head.append(_Block((start, first + 1), (start, start + end_length), 1, trend))
            tail.append(_Block((last, stop), (stop - end_length, stop), 1, trend))

        max_length = max(self._reader.block_length, _MIN_BLOCK_MARGINS * margin)
        block_count = max(1, ceil((last - first) / max_length))
        edges = np.linspace(first, last, block_count + 1).round().astype(int).tolist()
        # Adjacent blocks share a sample, so that every time between two samples is in a block.
        middle = [
            _Block((a, b + 1), (max(start, a - margin), min(stop, b + 1 + margin)), step, trend)
            for a, b in pairwise(edges)
        ]
        return head + middle + tail

    def _get_block(self, index: int) -> NDArray[np.float64]:
        if index not in self._cache:
            self._cache = {key: value for key, value in self._cache.items() if key == index - 1}
            self._cache[index] = self._filter_block(self._blocks[index])
        return self._cache[index]

    def _filter_block(self, block: _Block) -> NDArray[np.float64]:
        """Return (channels, time) after the filter, the projectors and the reference."""
        values = self._reader.read_samples(*block.input_range)
        result = np.empty((len(values), ceil(values.shape[1] / block.step)))
        group_size = max(1, _GROUP_VALUES // values.shape[1])
        for first in range(0, len(values), group_size):
            channels = slice(first, first + group_size)
            residuals = block.trend.subtract_from(values[channels], block.input_range[0], channels)
            if self._taps is None:
                result[channels] = residuals
            else:
                filter_and_decimate(residuals, self._taps, block.step, result[channels])
        if self._keeps_offsets:
            result += block.trend.offsets[:, None]
        if self._mixing is not None:
            for part in np.array_split(result, 1 + result.size // _GROUP_VALUES, axis=1):
                part[:] = self._mixing @ part
        return result


def _select_cutoffs(
    recording: Recording, study: StudySettings
) -> tuple[float | None, float | None]:
    highpass, lowpass = study.highpass, study.lowpass
    if highpass and highpass >= recording.rate / 2:
        raise InputError(
            f"study.highpass is {highpass:g} Hz, above all of {recording.path}. Lower it."
        )
    if lowpass and lowpass >= recording.rate / 2:
        lowpass = None  # the recording holds nothing to remove
    return highpass, lowpass


def _design_filter(recording: Recording, study: StudySettings) -> NDArray[np.float64] | None:
    highpass, lowpass = _select_cutoffs(recording, study)
    if not highpass and not lowpass:
        return None
    return mne.filter.create_filter(None, recording.rate, highpass, lowpass, verbose="error")


def estimate_tap_count(rate: float, highpass: float | None, lowpass: float | None) -> int:
    """Return the length of MNE's default FIR filter, whose design imports `scipy.signal` slowly."""
    transitions = [inf]  # Hz
    if highpass:
        transitions.append(min(max(highpass / 4, 2), highpass))
    if lowpass:
        transitions.append(min(max(lowpass / 4, 2), rate / 2 - lowpass))
    return ceil(_HAMMING_LENGTH_FACTOR * rate / min(transitions))


def estimate_memory(recording: Recording, channel_count: int, study: StudySettings) -> int:
    """Return the approximate peak bytes of the arrays with which `data` reads `recording`."""
    sample_count = int(recording.length)
    value_count = channel_count * sample_count
    margin = estimate_tap_count(recording.rate, *_select_cutoffs(recording, study)) // 2
    block_length = max(blocks.BLOCK_VALUES // channel_count, _MIN_BLOCK_MARGINS * margin)
    block_values = channel_count * min(sample_count, block_length + 2 * margin)
    cached_values = value_count if value_count <= blocks.MAX_CACHED_VALUES else 0
    window_count = sample_count // compute_window_length(recording.sfreq)
    channel_bytes = _WINDOW_BYTES * window_count + 4 * ceil(recording.duration * study.rate)
    return 8 * (cached_values + 3 * block_values) + channel_count * channel_bytes


def validity(
    recording: Recording, bad: list[Span], start: float, rate: float, count: int
) -> NDArray[np.bool_]:
    """Which samples `Signals.evaluate` will find valid outside artefacts, from the header."""
    valid = np.zeros(count, bool)
    for segment in find_valid_segments(bad, recording):
        if rows := _covered(segment, recording.rate, start, rate, count):
            valid[rows.start : rows.stop] = True
    return valid


def _covered(
    samples: tuple[int, int], own_rate: float, start: float, rate: float, count: int
) -> range:
    """The samples of the new grid that lie in a range of the recording's."""
    first = first_sample(samples[0] / own_rate - start, rate)
    last = floor(round(((samples[1] - 1) / own_rate - start) * rate, 6))
    return range(max(0, first), min(count, last + 1))


def find_valid_segments(bad: list[Span], recording: Recording) -> list[SampleRange]:
    """Return the sample ranges between the `bad` spans. A span without duration still cuts."""
    rate, length = recording.rate, int(recording.length)
    result, position = [], 0
    for onset, offset in [*sorted(bad), (length / rate, length / rate)]:
        # Annotation times are rounded, so err on the side of leaving a sample out.
        stop = min(length, floor(onset * rate + 1e-2))
        if stop > position:
            result.append((position, stop))
        position = max(position, first_sample(offset - 1e-2 / rate, rate))
    return result
