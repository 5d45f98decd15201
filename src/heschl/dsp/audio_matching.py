"""Find the audio that different sounds share, in time near linear in their total duration.

Sounds are ordered from the longest. Each anchor proposes one earlier anchor, the proposals are
verified by the waveforms, and each verified span is traced back to the audio's first occurrence.
"""

import weakref
from functools import partial
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heschl.dsp.audio_fingerprints import (
    RATE,
    compute_fingerprints,
    find_anchors,
    find_nearest_earlier,
    resample_for_matching,
)
from heschl.dsp.audio_verification import Signal, align_signals
from heschl.dsp.shared_audio import MIN_MATCH_SECONDS, AudioMatch, split_by_source
from heschl.dsp.stationarity import is_distinctive

_MAX_MEMORY_BYTES = 2**26  # of waveforms, 2.3 hours; more go to a temporary file
_SOUND_STRIDE = 2**32  # between the positions of two sounds' first samples
_SHIFT_TOLERANCE = 48  # samples; proposals whose shifts are this close support each other
_MAX_DISTANCE_BY_SUPPORT = np.array([0, 28, 44, 56, 64])  # bits, by the number of proposals
_MAX_REJECTIONS = 3  # of spans over one anchor, which bounds the work on similar audio
_MIN_SIMILARITY = 0.8  # of a long span
_SHORT_SPAN_MARGIN = 0.15  # added at MIN_MATCH_SECONDS, since short vowels can agree by chance
_SEGMENT_SIZE = 2 * RATE  # samples; a longer match is tested for tones and clicks in segments
_MIN_PART_SECONDS = 0.08  # a shorter part of a match comes from the imprecision of its ends
_ACTIVITY_FRAME = RATE // 100
_MIN_ACTIVE_ENERGY = 1e-3  # of a frame, relative to the sound's loudest


class _Entry(NamedTuple):
    key: str
    signal: Signal
    anchors: NDArray[np.int64]
    fingerprints: NDArray[np.uint64]


class _Proposals(NamedTuple):
    """Anchors, with the index and the shift in samples of the sound that may hold their audio."""

    sounds: NDArray[np.int64]
    anchors: NDArray[np.int64]
    sources: NDArray[np.int64]
    shifts: NDArray[np.int64]


class AudioIndex:
    """Collects sounds for `find_matches`. An hour of audio takes 4 MB, and 29 MB of waveform."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._waveforms = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._waveforms.close)

    def add_sound(self, key: str, samples: NDArray[np.float32], rate: int) -> None:
        waveform = resample_for_matching(samples, rate)
        waveform /= np.abs(waveform).max() or 1
        anchors = find_anchors(waveform)
        if not len(anchors):
            return
        offset = self._waveforms.seek(0, 2)
        self._waveforms.write(waveform.astype(np.float16).tobytes())
        signal = Signal(len(waveform), partial(_read_waveform, self._waveforms, offset))
        self._entries.append(_Entry(key, signal, anchors, compute_fingerprints(waveform, anchors)))

    def find_matches(self, min_seconds: float = MIN_MATCH_SECONDS) -> dict[str, list[AudioMatch]]:
        """Return the matches of at least `min_seconds`, by the key of each sound that has any."""
        if not self._entries:
            return {}
        entries = sorted(self._entries, key=lambda entry: (-entry.signal.length, entry.key))
        proposals = _propose_matches(entries)
        bounds = np.searchsorted(proposals.sounds, np.arange(len(entries) + 1))
        matches: dict[str, list[AudioMatch]] = {}
        for entry, (first, stop) in zip(entries, pairwise(bounds), strict=True):
            if first == stop:
                continue
            subset = _Proposals(*(column[first:stop] for column in proposals))
            if verified := _verify_proposals(entry, subset, entries, min_seconds):
                _trace_sources(entry.key, verified, matches)
                matches[entry.key] = _absorb_gaps(matches[entry.key], entry.signal)
        return {key: spans for key, spans in matches.items() if spans}


def _read_waveform(file: SpooledTemporaryFile, offset: int, start: int, stop: int) -> NDArray:
    file.seek(offset + 2 * start)
    return np.frombuffer(file.read(2 * (stop - start)), np.float16).astype(np.float32)


def _propose_matches(entries: list[_Entry]) -> _Proposals:
    """Return the proposals by sound, and the best supported first within each."""
    positions = np.concatenate([i * _SOUND_STRIDE + e.anchors for i, e in enumerate(entries)])
    fingerprints = np.concatenate([entry.fingerprints for entry in entries])
    later, earlier, distances = find_nearest_earlier(fingerprints, positions)
    sounds, anchors = np.divmod(positions[later], _SOUND_STRIDE)
    sources, source_anchors = np.divmod(positions[earlier], _SOUND_STRIDE)
    shifts = source_anchors - anchors

    order = np.lexsort((shifts, sources, sounds))
    steps = np.diff(np.array([sounds, sources, shifts])[:, order], prepend=-1)
    groups = np.cumsum(steps[:2].any(0) | (steps[2] > _SHIFT_TOLERANCE))
    support = np.empty_like(order)
    support[order] = np.bincount(groups)[groups]

    order = np.lexsort((distances, -support, sounds))
    order = order[distances[order] <= _MAX_DISTANCE_BY_SUPPORT.take(support[order], mode="clip")]
    return _Proposals(sounds[order], anchors[order], sources[order], shifts[order])


def _verify_proposals(
    entry: _Entry, proposals: _Proposals, entries: list[_Entry], min_seconds: float
) -> list[AudioMatch]:
    """Return the verified spans of one sound in order. They may overlap."""
    rejections = np.zeros(len(entry.anchors), int)
    indices = np.searchsorted(entry.anchors, proposals.anchors)
    verified = []
    for index, source_index, shift in zip(
        indices.tolist(), proposals.sources.tolist(), proposals.shifts.tolist(), strict=True
    ):
        if rejections[index] >= _MAX_REJECTIONS:
            continue
        source = entries[source_index]
        alignment = align_signals(entry.signal, int(entry.anchors[index]), source.signal, shift)
        if alignment is None or alignment.stop - alignment.start < MIN_MATCH_SECONDS * RATE:
            continue
        start, stop, exact_shift, similarity = alignment
        covered = slice(*np.searchsorted(entry.anchors, (start, stop)))
        seconds = (stop - start) / RATE
        margin = _SHORT_SPAN_MARGIN * (MIN_MATCH_SECONDS / seconds) ** 2
        if seconds < min_seconds or similarity < _MIN_SIMILARITY + margin:
            rejections[covered] += 1
            continue
        rejections[covered] = _MAX_REJECTIONS  # these anchors need no other match
        if _has_distinctive_segment(entry.signal, start, stop):
            verified.append(AudioMatch(start / RATE, stop / RATE, source.key, exact_shift / RATE))
    return sorted(verified)


def _has_distinctive_segment(signal: Signal, start: int, stop: int) -> bool:
    segment_count = max(1, (stop - start) // _SEGMENT_SIZE)
    bounds = np.linspace(start, stop, segment_count + 1).astype(int).tolist()
    return any(is_distinctive(signal.read(first, last)) for first, last in pairwise(bounds))


def _trace_sources(
    key: str, verified: list[AudioMatch], matches: dict[str, list[AudioMatch]]
) -> None:
    """Add the matches of the sound `key`, whose sources' own matches are in `matches` already."""
    traced = matches[key] = []
    start = 0.0
    for match in verified:
        start = max(start, match.start)
        while start < match.stop:
            # A sound that repeats itself is traced one repetition at a time.
            stop = min(match.stop, start - match.shift) if match.source == key else match.stop
            parts = split_by_source(matches, match.source, start + match.shift, stop + match.shift)
            traced += [
                AudioMatch(
                    max(start, part.start - match.shift),
                    min(stop, part.stop - match.shift),
                    part.source,
                    match.shift + part.shift,
                )
                for part in parts
                if part.stop - part.start >= _MIN_PART_SECONDS
            ]
            start = stop


def _absorb_gaps(matches: list[AudioMatch], signal: Signal) -> list[AudioMatch]:
    """Extend matches over the silence after them, and over remainders too short to be matched.

    The response to a sound outlasts it, so what follows a match must not go to another fold.
    """
    if not matches:
        return []
    frames = signal.read(0, signal.length // _ACTIVITY_FRAME * _ACTIVITY_FRAME)
    frames = frames.reshape(-1, _ACTIVITY_FRAME)
    energy = np.einsum("ij,ij->i", frames, frames)
    frame_seconds = _ACTIVITY_FRAME / RATE
    active_times = np.flatnonzero(energy > _MIN_ACTIVE_ENERGY * energy.max()) * frame_seconds
    max_absorbed_count = round(MIN_MATCH_SECONDS / frame_seconds)

    # The last sample at RATE may lie just before the end of the sound.
    next_starts = [match.start for match in matches[1:]] + [(signal.length + 1) / RATE]
    result = []
    for match, next_start in zip(matches, next_starts, strict=True):
        first, last = np.searchsorted(active_times, (match.stop, next_start))
        stop = next_start if last - first <= max_absorbed_count else float(active_times[first])
        result.append(match._replace(stop=stop))
    if np.searchsorted(active_times, result[0].start) <= max_absorbed_count:
        result[0] = result[0]._replace(start=0.0)
    return result
