"""Show what a study holds and list all its problems, from headers, tables and audio alone."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.box import SIMPLE
from rich.table import Table

from heschl.check import sensors, sources, timeline
from heschl.check.shared_audio import report_shared_audio
from heschl.core import paths
from heschl.core.console import console, say
from heschl.core.errors import InputError, Problems
from heschl.core.files import atomic
from heschl.core.names import BASELINE
from heschl.core.params import Params
from heschl.dsp.shared_audio import AudioMatches
from heschl.epochs.settings import read_epoch_settings
from heschl.formats.responses import point_name
from heschl.formats.soundtracks import Soundtrack
from heschl.link import stage as link
from heschl.maps.sensors import region_masks
from heschl.study.plan import Hearer, Plan, survey
from heschl.study.recordings import is_simulated
from heschl.study.settings import StudySettings
from heschl.study.signals import estimate_memory
from heschl.trf import memory
from heschl.trf.folds import assign_blocks, require_filled
from heschl.trf.lags import lag_samples
from heschl.trf.settings import TrfSettings

Folds = list[list[NDArray]]  # by run and soundtrack: each sample's fold, or -1


def run(params: Params) -> None:
    study, trf = params.section("study", StudySettings), params.section("trf", TrfSettings)
    if study.root == paths.DEMO_STUDY and not study.root.exists():
        raise InputError("The demo's study is not simulated yet. Run `dvc repro simulate` first.")
    for name in params.names("linked"):  # the user may have fetched more since the last time
        link.run(params, name)
    problems = Problems()
    plan = survey(study, problems)
    for note in plan.notes:
        say(note)
    with problems:
        _require_hashable(study.root)
    folds, numbers = {}, {track: i for i, track in enumerate(plan.tracks)}
    for listener in plan.listeners:
        with problems:
            folds[listener.name] = _folds(
                listener, numbers, study.rate, trf.folds, plan.stimuli.matches
            )
    sensors.print_diagnostics(plan, study)
    if plan.listeners:
        _describe(plan, folds, study)
        report_shared_audio(plan.stimuli)
        _check_analyses(params, plan, study, trf, problems)
        _draw(plan, folds, study)
    problems.refuse()
    say("No problems found. Run `dvc repro`.")


def _require_hashable(root: Path) -> None:
    for folder, inner, files in os.walk(root):
        inner[:] = [name for name in inner if name != ".git"]
        if dangling := [name for name in files if not Path(folder, name).exists()]:
            raise InputError(
                f"{Path(folder, dangling[0])} is not fetched, and DVC cannot hash a folder with "
                f"such links. Write `linked: {{study: {{root: {root}}}}}` in params.yaml, and set "
                f"study.root to {paths.linked('study').as_posix()}."
            )


def _folds(
    listener: Hearer, numbers: dict[Soundtrack, int], rate: float, count: int, matches: AudioMatches
) -> Folds:
    """As the fits will have them: by soundtrack, and each in two halves if there are only two."""
    split = 2 if count == 2 else 1
    tracks = sorted({t for run in listener.runs for _, t in run.played}, key=numbers.__getitem__)
    labels = dict(zip(tracks, assign_blocks(tracks, rate, count * split, matches), strict=True))
    blocks = [
        [np.where(run.usable(start, track, rate), labels[track], -1) for start, track in run.played]
        for run in listener.runs
    ]
    require_filled([b for run in blocks for b in run], count * split, count, rate, listener.name)
    return [[block // split for block in run] for run in blocks]


def _describe(plan: Plan, folds: dict[str, Folds], study: StudySettings) -> None:
    origin = "simulated " if is_simulated(study.root) else ""
    title = f"{_count(len(plan.listeners), origin + 'listener')}, {_count(len(plan.runs), 'run')}"
    table = Table(title=title, box=SIMPLE)
    for heading in (
        "listener",
        "runs",
        "minutes scored",
        "channels",
        "stimuli",
        "repeats",
        "minutes by fold",
    ):
        table.add_column(heading, overflow="fold")
    for listener in plan.listeners:
        types = Counter(listener.runs[0].recording.types[name] for name in listener.channels)
        channels = [f"{count} {kind}" for kind, count in types.items()]
        channels += [f"{len(listener.bad)} bad"] * bool(listener.bad)
        heard = [(c.key, c.skip) for r in listener.runs for _, t in r.played for c in t.clips]
        labels = np.concatenate([[-1], *(f for run in folds.get(listener.name, []) for f in run)])
        minutes = np.bincount(labels + 1)[1:] / study.rate / 60
        table.add_row(
            listener.name,
            str(len(listener.runs)),
            f"{minutes.sum():.1f}",
            ", ".join(channels),
            str(len({key for key, _ in heard})),
            str(len(heard) - len(set(heard))),
            " ".join(f"{value:.1f}" for value in minutes),
        )
    console.print(table)
    first = [track for run in plan.listeners[0].runs for _, track in run.played]
    clips = [clip for track in first for clip in track.clips]
    cut = sum(clip.duration < clip.whole - 1e-6 for clip in clips)
    say(
        f"Listener {plan.listeners[0].name} heard {len(clips)} sounds ({cut} in part) with "
        f"{sum(len(t.words) for t in first)} words and {sum(len(t.phones) for t in first)} phones, "
        f"starting with {', '.join(repr(clip.label) for clip in clips[:3])}."
    )
    say(f"The study has {len(plan.tracks)} different soundtracks, each with its own features.")
    if plan.silent_tasks:
        say(f"Left out for lack of stimuli: task {', '.join(sorted(plan.silent_tasks))}.")
    timed = [(run, run.timing) for run in plan.runs if run.timing]
    for run, timing in timed:
        say(
            f"{run.recording.path.name}: the sound in {timing.channel} is "
            f"{timing.delay * 1000:+.1f} ms from its events, and drifts by {timing.drift:+.0f} ppm."
        )
    if untimed := len(plan.runs) - len(timed):
        say(f"Timing is not measured in {_count(untimed, 'run')}. It needs study.audio_channel.")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _check_analyses(
    params: Params, plan: Plan, study: StudySettings, trf: TrfSettings, problems: Problems
) -> None:
    types = {
        point_name(listener.name, name, kind): kind
        for listener in plan.listeners
        for name in listener.channels
        for kind in [listener.runs[0].recording.types[name]]
    }
    with problems:
        region_masks(params.value("regions"), types)
    if params.names("rsa") or params.names("rsa_sources"):
        with problems:
            read_epoch_settings(params, study)
    sensors.validate_positions(params, plan, problems)

    lags = len(lag_samples(study.rate, trf.tmin, trf.tmax))
    widths = sources.widths(params, plan, problems, study.audio is not None)
    samples, channels = max(
        (
            sum(track.length(study.rate) for r in each.runs for _, track in r.played),
            len(each.channels),
        )
        for each in plan.listeners
    )
    for name, width in widths.items():
        with problems:
            joint = width + widths.get(BASELINE, 0) * (name != BASELINE)
            needed = memory.require(memory.Job(samples, channels, joint, lags, trf.folds), name)
            say(f"Fitting {name} to one listener will need about {needed / 1e9:.1f} GB of memory.")
    say("Several listeners are fitted at once where there is memory to spare.")
    with problems:
        byte_count = max(
            estimate_memory(run.recording, len(listener.channels), study)
            for listener in plan.listeners
            for run in listener.runs
        )
        say(f"Reading the largest run will need about {0.4 + byte_count / 1e9:.1f} GB of memory.")


def _draw(plan: Plan, folds: dict[str, Folds], study: StudySettings) -> None:
    runs = [
        (run, folds[listener.name][i] if listener.name in folds else [])
        for listener in plan.listeners
        for i, run in enumerate(listener.runs)
    ]
    title = f"{study.root.name}{' (simulated)' * is_simulated(study.root)}"
    with atomic(paths.CHECK) as draft:
        draft.mkdir()
        for page, first in enumerate(range(0, len(runs), timeline.PER_PAGE), 1):
            shown = runs[first : first + timeline.PER_PAGE]
            timeline.draw(shown, study.rate, title, draft / f"timeline-{page}.png")
    say(f"Each run's timeline is drawn in {paths.CHECK}.")
