"""Folds that follow the stimulus, so that no audio is both trained and tested on.

The different stimuli that a listener heard are laid end to end, and that line is cut into
equal blocks. A sample's fold is that of the audio playing then, wherever that audio recurs.
Audio that several files share lies on the line once, as a part of its source.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.dsp.shared_audio import AudioMatches
from heschl.formats.positions import split_clip
from heschl.formats.soundtracks import Clip, Soundtrack, first_sample

_SNAP = 0.1  # a cut moves to the edge of a stimulus that is within this share of a block


def assign_blocks(
    tracks: Sequence[Soundtrack], rate: float, count: int, matches: AudioMatches | None = None
) -> list[NDArray[np.int64]]:
    """Label each soundtrack's samples 0 to `count` - 1, and those that are not scored -1."""
    clips_by_track = [
        [part for clip in track.clips for part in split_clip(clip, matches)] for track in tracks
    ]
    bounds, starts = _line([clip for clips in clips_by_track for clip in clips])
    cuts = bounds[-1] * np.arange(1, count) / count
    nearest = bounds[np.abs(bounds - cuts[:, None]).argmin(1)]
    cuts = np.where(np.abs(nearest - cuts) <= _SNAP * bounds[-1] / count, nearest, cuts)

    result = []
    for track, clips in zip(tracks, clips_by_track, strict=True):
        labels = np.full(track.length(rate), -1)
        clash = np.zeros(len(labels), bool)
        playing = np.zeros(len(labels), bool)
        for clip in clips:
            first = first_sample(clip.onset, rate)
            rows = np.arange(first, max(first + 1, first_sample(clip.offset, rate)))
            position = starts[clip.key, clip.skip] + np.maximum(rows / rate - clip.onset, 0)
            blocks = np.searchsorted(cuts, position + 1e-9)
            clash[rows] |= playing[rows] & (labels[rows] != blocks)
            labels[rows], playing[rows] = blocks, True
        # A pause belongs to the sound before it.
        labels = labels[np.maximum.accumulate(np.where(playing, np.arange(len(labels)), 0))]
        # Where stimuli of different folds play at once, no fold can have the sample.
        result.append(np.where(track.scored(rate) & ~clash, labels, -1))
    return result


def require_filled(
    blocks: Sequence[NDArray], count: int, folds: int, rate: float, listener: str
) -> None:
    """Each of the `count` blocks needs a second of usable samples."""
    sizes = np.bincount(np.concatenate(blocks) + 1, minlength=count + 1)[1:]
    if sizes.min() < rate:
        raise InputError(
            f"trf.folds is {folds}, which leaves listener {listener} only {sizes.min()} usable "
            "samples in one part of the stimulus. Use fewer folds, or leave the listener out of "
            "study.listeners."
        )


def _line(clips: list[Clip]) -> tuple[NDArray, dict[tuple[str, float], float]]:
    """Where each stimulus's audio begins and ends on the line, and where each clip starts.

    Parts of a file that were never played take no room.
    """
    played: dict[str, set[tuple[float, float]]] = {}
    for clip in clips:
        played.setdefault(clip.key, set()).add((clip.skip, clip.skip + clip.duration))
    bounds, starts = [0.0], {}
    for key, spans in played.items():
        reached = min(0.0, min(spans)[0])  # a copy may begin before its source
        origin = bounds[-1] - reached
        for first, last in sorted(spans):
            origin -= max(0, first - reached)
            starts[key, first], reached = origin + first, max(reached, last)
        bounds.append(origin + reached)
    return np.array(bounds), starts
