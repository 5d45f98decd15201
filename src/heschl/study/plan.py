"""Everything that can be known and checked of a study without reading its brain signals."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby

import mne
import numpy as np

from heschl.core.audio import MAX_SECONDS
from heschl.core.console import progress
from heschl.core.errors import InputError, Problems
from heschl.core.tables import Row
from heschl.formats.annotations import LEVELS, UNUSABLE, Values
from heschl.formats.soundtracks import LEAD, TAIL, Clip, Mark, Soundtrack
from heschl.study import clips
from heschl.study.discontinuities import (
    Discontinuity,
    cut_presentations,
    describe_discontinuities,
    find_discontinuities,
    find_segment,
    list_unaligned_spans,
    remove_row_copies,
)
from heschl.study.file_annotations import Annotation, read_annotations
from heschl.study.files import RunFile, find_runs
from heschl.study.markers import is_bad
from heschl.study.marks import Marks
from heschl.study.recordings import Recording, open_raw
from heschl.study.row_filters import passes
from heschl.study.row_roles import is_artefact
from heschl.study.sensors import choose_channels, validate_compensation
from heschl.study.settings import MIN_CARRIER_HIGHPASS, StudySettings
from heschl.study.signals import Span, validity
from heschl.study.stimuli import Stimuli
from heschl.study.tables import EventReader, Events, explain_no_stimuli
from heschl.study.timing import Stopwatch, Timing, audio_channel, require_aligned
from heschl.study.transcripts import Token

MIN_SECONDS = 10  # of scored response, for each listener


@dataclass(frozen=True)
class Run:
    listener: str
    recording: Recording
    bad: list[Span]
    played: list[tuple[float, Soundtrack]]  # each with the time in the run at which it starts
    timing: Timing | None
    discontinuities: list[Discontinuity] = field(default_factory=list)  # also spans in `bad`

    def compute_segment_mask(self, start: float, track: Soundtrack, rate: float) -> np.ndarray:
        """Return which samples of `track` no discontinuity separates from its sounds.

        The others may be valid signal, but only for the soundtracks of their own segment.
        """
        segment_start, segment_stop = find_segment(self.discontinuities, start + LEAD)
        times = start + np.arange(track.length(rate)) / rate
        return (segment_start <= times) & (times < segment_stop)

    def mask_other_segments(
        self, responses: list[tuple[np.ndarray, np.ndarray]], rate: float
    ) -> None:
        """Apply `compute_segment_mask` in place to each soundtrack's (data, valid)."""
        for (start, track), (data, valid) in zip(self.played, responses, strict=True):
            is_outside = ~self.compute_segment_mask(start, track, rate)
            data[is_outside] = 0
            valid[is_outside] = False

    def usable(self, start: float, track: Soundtrack, rate: float) -> np.ndarray:
        """Which of a soundtrack's samples will be scored."""
        valid = validity(self.recording, self.bad, start, rate, track.length(rate))
        return track.scored(rate) & valid & self.compute_segment_mask(start, track, rate)


@dataclass(frozen=True)
class Hearer:
    """A listener, before any signal is read."""

    name: str
    runs: list[Run]
    channels: list[str]
    bad: list[str]


@dataclass
class Plan:
    stimuli: Stimuli
    phone_features: list[str]
    listeners: list[Hearer] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    tracks: dict[Soundtrack, Values] = field(default_factory=dict)  # in order of first hearing
    silent_tasks: set[str] = field(default_factory=set)  # such as rest; left out
    notes: list[str] = field(default_factory=list)  # for `check` and `data` to print


def plan(study: StudySettings) -> Plan:
    problems = Problems()
    result = survey(study, problems)
    problems.refuse()
    return result


def survey(study: StudySettings, problems: Problems) -> Plan:
    """The plan of those runs and listeners that have no problem."""
    files, planner = find_runs(study), _Planner(study, problems)
    result, silent, heard = planner.plan, [], set()
    for file in progress(files, "Checking runs"):
        with problems:
            open_recording = cache(partial(open_raw, file))
            events = planner.events.read(file, open_recording)
            if events.stimuli:
                heard.add(file.task)
                result.runs.append(planner.run(file, events, open_recording()))
                highpass = open_recording().info["highpass"]
                if highpass >= MIN_CARRIER_HIGHPASS and not study.carrier:
                    result.notes.append(
                        f"Warning: the header of {file.path.name} has a high-pass of "
                        f"{highpass:g} Hz. Unless the file holds that band's amplitude, the "
                        "response is a carrier. Set study.carrier to true if its waveform is to "
                        "be analysed."
                    )
            else:
                silent.append(file)
    if len(silent) == len(files):
        problems.add(explain_no_stimuli(study, planner.events.columns))
    for file in silent if heard else []:
        if file.task in heard or study.task:
            problems.add(
                f"{file.path} has no events with a stimulus in {study.stimulus_column!r}, unlike "
                "other runs. Add them, or put the run in study.exclude."
            )
        else:
            result.silent_tasks.add(file.task)
    for name, runs in groupby(result.runs, lambda run: run.listener):
        with problems:
            result.listeners.append(_hearer(name, list(runs), study))
    with problems:
        validate_compensation([run.recording for run in result.runs], study)
    for level in LEVELS:
        with problems:
            _check_marks(result.runs, level, study)
    return result


class _Planner:
    def __init__(self, study: StudySettings, problems: Problems) -> None:
        self._study, self._problems = study, problems
        self.events, self._marks = EventReader(study), Marks(study)
        self.plan = Plan(Stimuli(study), self._marks.phone_table.features)
        self._stopwatch = Stopwatch(self.plan.stimuli, study)
        self._spellings: dict[str, str] = {}
        self._shared: dict[Soundtrack, Soundtrack] = {}  # one object for all who heard it

    def run(self, file: RunFile, events: Events, raw: mne.io.BaseRaw) -> Run:
        study = self._study
        delay, drift = (study.of_listener(key, file.listener) for key in ("delay", "drift"))
        if delay is None or drift is None:
            key = "delay" if delay is None else "drift"
            raise InputError(f"study.{key} has no value for listener {file.listener!r}. Add one.")
        recording = Recording.of(file, raw, drift, self._spellings)
        annotations = read_annotations(raw, file.path)
        discontinuities = find_discontinuities(events, annotations, recording, study)
        bad = _list_bad_spans(events, annotations, recording, study)
        bad += [(item.start, item.stop) for item in discontinuities]
        played = self._list_presentations(events, recording, delay, discontinuities)
        tokens = self._marks.of_run(events.rows, played, recording, delay)
        heard, timing = [clip for clip, _ in played], None
        with self._problems:  # the run's picture helps to find the cause
            if channel := audio_channel(recording, study):
                ignored_spans = bad + list_unaligned_spans(heard, discontinuities)
                joins = [item.time for item in discontinuities]
                timing = self._stopwatch.measure(recording, channel, heard, ignored_spans, joins)
                if timing:
                    require_aligned(timing, recording, study)
        tracks = [
            self._soundtrack(group, tokens, token_span, events.source)
            for group, token_span in clips.group_clips(heard, discontinuities)
        ]
        return Run(file.listener, recording, bad, tracks, timing, discontinuities)

    def _list_presentations(
        self,
        events: Events,
        recording: Recording,
        delay: float,
        discontinuities: list[Discontinuity],
    ) -> list[tuple[Clip, Row]]:
        """Return what can be aligned of each presentation, and note what is cut or mixed."""
        study, path, notes = self._study, recording.path, self.plan.notes
        presentations = clips.list_presentations(
            events, recording, delay, self.plan.stimuli, study, discontinuities
        )
        presentations, lost_durations = cut_presentations(presentations, discontinuities, recording)
        if discontinuities:
            notes.append(describe_discontinuities(path, discontinuities, lost_durations))
        presentations = clips.select_recorded(presentations, recording, study)
        if not presentations:
            cause = " or start at a discontinuity" if lost_durations else ""
            raise InputError(
                f"All stimuli of {events.source} lie outside {path}{cause}. Check them."
            )
        recorded_clips = [clip for clip, _ in presentations]
        clips.validate_no_restart(recorded_clips, events.source)
        if overlap := clips.compute_overlap(recorded_clips):
            notes.append(f"{path.name}: {overlap:.1f} s of its sounds overlap, and are mixed.")
        return presentations

    def _soundtrack(
        self, group: list[Clip], tokens: dict[str, list[Token]], token_span: Span, source: str
    ) -> tuple[float, Soundtrack]:
        start, stop = group[0].onset - LEAD, max(clip.offset for clip in group) + TAIL
        if stop - start > MAX_SECONDS:
            raise InputError(
                f"{source} has over {MAX_SECONDS // 3600} hours of sound. Split the run."
            )
        inside = {
            level: own[slice(*(bisect_left(own, t, key=lambda k: k.onset) for t in token_span))]
            for level, own in tokens.items()
        }
        # Rounding lets listeners who heard the same thing at different times share it.
        words, phones = (
            tuple(
                Mark(t.label, round(t.onset - start, 6), round(t.duration, 6))
                for t in inside[level]
            )
            for level in LEVELS
        )
        placed = tuple(replace(clip, onset=round(clip.onset - start, 6)) for clip in group)
        track = Soundtrack(placed, words, phones)
        track = self._shared.setdefault(track, track)
        values = {level: self._marks.values(level, own) for level, own in inside.items()}
        for level, known in self.plan.tracks.setdefault(track, values).items():
            for name in known.keys() | values[level].keys():
                a, b = (
                    side.get(name, np.full(len(inside[level]), np.nan))
                    for side in (known, values[level])
                )
                known[name] = np.where(np.isclose(a, b, 1e-9, 0, equal_nan=True), a, UNUSABLE)
            self.plan.tracks[track][level] = dict(sorted(known.items()))
        return start, track


def _list_bad_spans(
    events: Events, annotations: list[Annotation], recording: Recording, study: StudySettings
) -> list[Span]:
    artefacts = [row for row in events.rows if is_artefact(row, study)]
    # A file may repeat its events as annotations, and then the word "badge" is no artefact.
    texts = {r["trial_type"] for r in events.rows} - {r["trial_type"] for r in artefacts}
    candidates = [item for item in annotations if is_bad(item.name) and item.name not in texts]
    if candidates and study.word_column:
        word_rows = [row for row in events.rows if passes(row, study.word_rows)]
        words = [item for item in candidates if item.name.isalpha()]
        candidates = [item for item in candidates if not item.name.isalpha()]
        candidates += remove_row_copies(words, word_rows, [study.word_column])
    marks = [(item.onset, item.duration) for item in candidates]
    marks += [(row.number("onset"), clips.duration_of(row)) for row in artefacts]
    return [(t / recording.stretch, (t + length) / recording.stretch) for t, length in marks]


def _hearer(name: str, runs: list[Run], study: StudySettings) -> Hearer:
    channels, bad = choose_channels([run.recording for run in runs], study)
    samples = sum(r.usable(*played, study.rate).sum() for r in runs for played in r.played)
    if samples < MIN_SECONDS * study.rate:
        count = sum(len(run.discontinuities) for run in runs)
        cause = (
            f" Discontinuities ({count} in their runs) end the stimuli that they cut."
            if count
            else ""
        )
        raise InputError(
            f"Listener {name} has only {samples / study.rate:.1f} s of usable response, and needs "
            f"{MIN_SECONDS} s.{cause} Leave them out of study.listeners."
        )
    return Hearer(name, runs, channels, bad)


def _check_marks(runs: list[Run], level: str, study: StudySettings) -> None:
    lacking = [r for r in runs if not any(getattr(track, level) for _, track in r.played)]
    key = f"{level[:-1]}_column"
    column = getattr(study, key)
    if lacking and len(lacking) < len(runs):
        raise InputError(
            f"The events of {lacking[0].recording.path} have nothing in {column!r}, "
            f"unlike other runs. Add its {level}, or set study.{key} to null."
        )
    if (
        lacking
        and column
        and not (study.is_default(key) and not getattr(study, f"{level[:-1]}_rows"))
    ):
        raise InputError(
            f"study.{key} is {column!r}, but no events table has {level} there. "
            "Correct it, or set it to null."
        )
