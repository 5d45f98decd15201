"""Discontinuities: points in a recording at which an unknown amount of time is missing.

They divide a run into continuous segments. An event gives the alignment of its stimulus only
within its own segment, so no presentation, soundtrack or filter extends beyond one.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

from heschl.core.audio import stem
from heschl.core.tables import Row
from heschl.formats.soundtracks import Clip
from heschl.study import markers
from heschl.study.file_annotations import Annotation
from heschl.study.recordings import Recording
from heschl.study.settings import StudySettings
from heschl.study.tables import Events

# A marker may be rounded, or count from 1. One sample on the wrong side of a join would put
# the whole step into the filter, so a margin on both sides is masked.
_MARGIN_SAMPLES = 1.5
_MARGIN_SECONDS = 0.005
_COPY_TOLERANCE_SECONDS = 0.25  # between a row and the annotation that repeats it
_MIN_CLIP_SECONDS = 0.02
_MIN_CUT_SECONDS = 0.05
_MAX_LISTED_TIMES = 8


@dataclass(frozen=True)
class Discontinuity:
    """Times are in seconds from the first sample, on the audio's clock."""

    time: float
    name: str
    start: float  # of the masked span; the previous segment ends here
    stop: float


def find_discontinuities(
    events: Events, annotations: list[Annotation], recording: Recording, study: StudySettings
) -> list[Discontinuity]:
    """Return the discontinuities that the tables or the file mark, by time and once each."""
    margin = _MARGIN_SAMPLES / recording.rate + _MARGIN_SECONDS
    result: list[Discontinuity] = []
    for onset, duration, name in sorted(
        events.markers + _select_markers(annotations, events, study)
    ):
        time = onset / recording.stretch
        # EEGLAB's duration is that of the removed data, and covers nothing in the file.
        stop = time + duration / recording.stretch if markers.is_bad(name) else time
        is_file_start = time * recording.rate >= -1 and stop * recording.rate < 0.25
        if is_file_start or time > recording.duration + margin:
            continue
        if result and time - result[-1].time <= 2 * margin:
            result[-1] = replace(result[-1], stop=max(result[-1].stop, stop + margin))
        else:
            result.append(Discontinuity(time, name, time - margin, stop + margin))
    return result


def _select_markers(
    annotations: list[Annotation], events: Events, study: StudySettings
) -> list[Annotation]:
    """Return the discontinuities in `annotations`, except those that repeat a word or stimulus."""
    candidates = [
        annotation
        for annotation in annotations
        if markers.is_discontinuity_name(annotation.name, annotation.duration)
        and not markers.is_ignored(annotation.name, study.ignored_markers)
    ]
    columns = [*markers.NAME_COLUMNS, study.word_column or "", study.stimulus_column]
    return remove_row_copies(candidates, events.rows, columns)


def remove_row_copies(
    candidates: list[Annotation], rows: list[Row], columns: list[str]
) -> list[Annotation]:
    """Return the `candidates` whose name is in none of `columns` of a row at the same time."""
    names = {_normalise_name(c.name) for c in candidates if not markers.is_reserved_name(c.name)}
    names = {name for name in names if name[0].isalpha()}  # no word is called -99
    onsets_by_name = defaultdict(list)
    for row in rows if names else []:
        for name in names.intersection(_normalise_name(row[column]) for column in columns):
            if row["onset"]:
                onsets_by_name[name].append(row.number("onset"))
    return [
        candidate
        for candidate in candidates
        if all(
            abs(candidate.onset - onset) > _COPY_TOLERANCE_SECONDS
            for onset in onsets_by_name[_normalise_name(candidate.name)]
        )
    ]


def _normalise_name(name: str) -> str:
    return stem(markers.normalise_marker_name(name)).casefold()


def find_segment(discontinuities: list[Discontinuity], time: float) -> tuple[float, float]:
    """Return the start and stop of the continuous segment that contains `time`."""
    index = bisect_right(
        discontinuities, time + 1e-9, key=lambda discontinuity: discontinuity.start
    )
    start = discontinuities[index - 1].start if index > 0 else -inf
    stop = discontinuities[index].start if index < len(discontinuities) else inf
    return start, stop


def cut_presentations(
    presentations: list[tuple[Clip, Row]],
    discontinuities: list[Discontinuity],
    recording: Recording,
) -> tuple[list[tuple[Clip, Row]], list[float]]:
    """Return each clip limited to its event's segment, and the seconds that each cut removes."""
    if not discontinuities:
        return presentations, []
    result, lost_durations = [], []
    for clip, row in presentations:
        start, stop = find_segment(discontinuities, row.number("onset") / recording.stretch)
        # A stimulus that ends with its segment keeps the soundtrack that other listeners share.
        latest_offset = min(stop + min(_MIN_CUT_SECONDS, clip.duration / 2), recording.duration)
        if start <= clip.onset and clip.offset <= max(stop, latest_offset):
            result.append((clip, row))
            continue
        onset = max(clip.onset, start)  # with a negative delay, the sound precedes its event
        duration = round(min(clip.offset, stop) - onset, 6)
        lost_durations.append(clip.duration - max(duration, 0))
        if duration >= _MIN_CLIP_SECONDS:
            skip = round(clip.skip + onset - clip.onset, 6)
            # Without audio, only this length shows that the stimulus's array is not too long.
            whole = clip.whole or clip.skip + clip.duration
            result.append((Clip(clip.key, clip.label, onset, duration, skip, whole), row))
    return result, lost_durations


def list_unaligned_spans(
    clips: list[Clip], discontinuities: list[Discontinuity]
) -> list[tuple[float, float]]:
    """Return the span from each discontinuity to the next clip, in which any sound is unknown."""
    onsets = [*(clip.onset for clip in clips), inf]
    return [
        (discontinuity.start, onsets[bisect_right(onsets, discontinuity.start - 1e-9)])
        for discontinuity in discontinuities
    ]


def describe_discontinuities(
    path: Path, discontinuities: list[Discontinuity], lost_durations: list[float]
) -> str:
    counts = Counter(discontinuity.name for discontinuity in discontinuities)
    names = ", ".join(f"{count} {name!r}" for name, count in counts.items())
    times = ", ".join(f"{item.time:.2f}" for item in discontinuities[:_MAX_LISTED_TIMES])
    if len(discontinuities) > _MAX_LISTED_TIMES:
        times += f", ... {discontinuities[-1].time:.2f}"
    description = f"{path.name} has discontinuities ({names}) at {times} s."
    if not lost_durations:
        return f"{description} No stimulus is cut."
    return (
        f"{description} They cut {len(lost_durations)} of its stimuli, and "
        f"{sum(lost_durations):.1f} s of sound is not scored. If a marker means something else, "
        "list it in study.ignored_markers."
    )
