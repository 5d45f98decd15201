"""Check a study's tables, headers and audio, then read its signals a run at a time."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import psutil
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.console import say
from heschl.core.errors import InputError
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.formats.annotations import write_annotations
from heschl.formats.responses import ResponseWriter, Segment, Sensors, write_responses
from heschl.formats.soundtracks import Soundtrack, digest, write_soundtracks
from heschl.study.blocks import BlockReader
from heschl.study.plan import Hearer, Run, plan
from heschl.study.recordings import is_simulated
from heschl.study.scan import RunScan, has_silent_baselines, report_scan, scan_run, validate_scans
from heschl.study.sensors import positions
from heschl.study.settings import StudySettings
from heschl.study.signals import Signals

# A run's scan, and each of its responses with the samples that are valid.
Reading = tuple[RunScan, list[tuple[NDArray, NDArray[np.bool_]]]]


def run(params: Params) -> None:
    study = params.section("study", StudySettings)
    found = plan(study)
    for note in found.notes:
        say(note)
    tracks, simulated = list(found.tracks), is_simulated(study.root)
    numbers, stamp = {track: i for i, track in enumerate(tracks)}, digest(tracks)
    settings = study.model_dump(mode="json", exclude={"root"})  # moving a study changes no output
    runs = []
    for listener in found.listeners:
        use_silence = has_silent_baselines(listener)
        runs += [(r, listener.channels, study, use_silence) for r in listener.runs]
    with write_responses(paths.RESPONSES, settings, stamp, simulated) as writer, workers() as pool:
        # Asking for all the memory keeps this machine to one run at a time.
        readings = pool.map(_read_run, runs, "Reading signals", psutil.virtual_memory().total)
        for listener in found.listeners:
            _write_listener(listener, islice(readings, len(listener.runs)), numbers, writer, study)
        next(readings, None)  # ends the progress bar and the threads
        stimuli = found.stimuli
        write_soundtracks(
            paths.SOUNDTRACKS, tracks, stimuli.sounds(), stimuli.gain(), stimuli.matches
        )
        write_annotations(paths.ANNOTATIONS, stamp, [*found.tracks.values()], found.phone_features)
    kind = "simulated listeners" if simulated else "listeners"
    counts = f"{len(found.listeners)} {kind}, {len(found.runs)} runs"
    say(f"{counts}, {len(tracks)} different soundtracks.")


def _read_run(run: Run, channels: list[str], study: StudySettings, use_silence: bool) -> Reading:
    reader = BlockReader(run.recording, channels)
    scan = scan_run(reader, run, study, use_silence)
    signals = Signals(reader, scan.trends, study, study.rate)
    responses = [signals.evaluate(start, track.length(study.rate)) for start, track in run.played]
    run.mask_other_segments(responses, study.rate)
    return scan, responses


def _write_listener(
    listener: Hearer,
    readings: Iterator[Reading],
    numbers: dict[Soundtrack, int],
    writer: ResponseWriter,
    study: StudySettings,
) -> None:
    name, channels = listener.name, listener.channels
    scans = []
    for r, (scan, responses) in zip(listener.runs, readings, strict=True):
        scans.append(scan)
        report_scan(scan)
        for (_, track), (data, valid) in zip(r.played, responses, strict=True):
            writer.add_segment(name, Segment(numbers[track], r.recording.path.name, valid), data)
    validate_scans(listener, scans, study)
    flat = np.any([scan.is_flat for scan in scans], axis=0)
    if flat.all():
        raise InputError(
            f"Listener {name} has only flat channels. Leave them out of study.listeners."
        )
    first = listener.runs[0].recording
    sensors = Sensors(
        channels, [first.types[c] for c in channels], positions(first.open().info, channels)
    )
    writer.describe(name, sensors, listener.bad, [channels[i] for i in np.flatnonzero(flat)])
    writer.add_artefacts(name, [item for scan in scans for item in scan.artefacts], channels)
    if listener.bad:
        say(f"Listener {name}: left out bad channels {', '.join(listener.bad)}.")
