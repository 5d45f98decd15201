"""Cut an epoch at each item's onset, and average each listener's repeats."""

import shutil
from math import ceil

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.console import progress, say
from heschl.core.errors import InputError
from heschl.core.files import atomic
from heschl.core.params import Params
from heschl.epochs.items import Event, Grid, choose, events
from heschl.epochs.settings import MIN_ITEMS, read_epoch_settings
from heschl.formats.epochs import Header, Listener, Presentations, write_epochs
from heschl.formats.responses import Sensors
from heschl.formats.soundtracks import Soundtrack, digest
from heschl.phonetics.features import ENGLISH
from heschl.study.blocks import BlockReader
from heschl.study.files import study_file
from heschl.study.plan import Hearer, plan
from heschl.study.recordings import is_simulated
from heschl.study.scan import (
    RunScan,
    has_silent_baselines,
    mask_artefacts,
    report_scan,
    scan_run,
    validate_scans,
)
from heschl.study.sensors import positions
from heschl.study.settings import StudySettings
from heschl.study.signals import Signals

MAX_VALUES = 2**30  # items x samples x channels of one listener, which then take 4 GB
_TOP_RATE = 1000  # Hz, unless the settings ask for more


def run(params: Params, name: str) -> None:
    study = params.section("study", StudySettings)
    settings = read_epoch_settings(params, study)
    found = plan(study)
    # A multiple of 100 Hz puts whole samples into each step of 10 ms.
    slowest = min(run.recording.rate for run in found.runs)
    rate = settings.rate or min(_TOP_RATE, 100 * ceil(slowest / 100 - 0.05) or 100)
    # Samples lie in the middle of their intervals, as frames of machine states do.
    grid = Grid(settings.tmin + 0.5 / rate, rate, round((settings.tmax - settings.tmin) * rate))
    heard = {listener.name: events(listener, settings, grid) for listener in found.listeners}
    items = choose(heard, settings)
    channels = max(len(listener.channels) for listener in found.listeners)
    if len(items) * grid.count * channels > MAX_VALUES:
        raise InputError(
            f"{len(items)} epochs of {grid.count} samples and {channels} channels exceed "
            f"{MAX_VALUES:,} values. Lower epochs.rate, epochs.tmax or epochs.most_frequent."
        )

    # The items were validated before any signal was read. Artefacts can remove some of them.
    filtered = study.model_copy(update=settings.model_dump(include={"highpass", "lowpass"}))
    scans = {}
    for listener in progress(found.listeners, "Finding artefacts"):
        scans[listener.name] = _scan_listener(listener, filtered)
        if any(scan.artefacts for scan in scans[listener.name]):
            masked_listener = mask_artefacts(listener, scans[listener.name])
            heard[listener.name] = events(masked_listener, settings, grid)
    items = choose(heard, settings)

    left_out = len({e.label for own in heard.values() for e in own}) - len(items)
    stamp, simulated = digest(list(found.tracks)), is_simulated(study.root)
    header = Header(rate, settings.tmin, settings.tmax, simulated, stamp, left_out)
    tracks = {track: i for i, track in enumerate(found.tracks)}
    numbers = {label: i for i, label in enumerate(items)}
    with atomic(paths.epochs(name).parent) as draft:
        with write_epochs(draft / paths.epochs(name).name, header, items) as out:
            for listener in progress(found.listeners, "Cutting epochs"):
                own = [e for e in heard[listener.name] if e.label in numbers]
                kept = [e for e in own if e.usable]
                table = _presentations(listener, kept, numbers, tracks)
                run_scans = scans[listener.name]
                data = _average_epochs(listener, run_scans, kept, table, grid, filtered)
                flat = np.any([run_scans[i].is_flat for i in np.unique(table.run)], axis=0)
                sensors = _sensors(listener)
                scales = _scales(data, sensors, flat)
                out.add(Listener(listener.name, sensors, scales, table, len(own) - len(kept)), data)
        table_path = study_file(study, study.phone_table) if study.phone_table else ENGLISH
        shutil.copyfile(table_path, draft / paths.phone_table(name).name)
    say(f"Epochs of {len(items)} {settings.items} at {rate} Hz; {left_out} others are left out.")


def _presentations(
    listener: Hearer, kept: list[Event], items: dict[str, int], tracks: dict[Soundtrack, int]
) -> Presentations:
    starts = np.cumsum([0, *(r.recording.length / r.recording.rate for r in listener.runs)])
    # Hashing a long soundtrack for each of its words would take quadratic time.
    numbers = {id(track): tracks[track] for r in listener.runs for _, track in r.played}
    rows = [
        (items[e.label], numbers[id(e.track)], e.onset, e.run, starts[e.run] + e.start + e.onset)
        for e in kept
    ]
    return Presentations(*map(np.array, zip(*rows, strict=True)))


def _scan_listener(listener: Hearer, study: StudySettings) -> list[RunScan]:
    scans, use_silence = [], has_silent_baselines(listener)
    for run in listener.runs:
        scans.append(
            scan_run(BlockReader(run.recording, listener.channels), run, study, use_silence)
        )
        report_scan(scans[-1])
    validate_scans(listener, scans, study)
    return scans


def _average_epochs(
    listener: Hearer,
    scans: list[RunScan],
    kept: list[Event],
    table: Presentations,
    grid: Grid,
    study: StudySettings,
) -> NDArray[np.float32]:
    """Return (samples, the listener's items, channels)."""
    _, columns, repeats = np.unique(table.item, return_inverse=True, return_counts=True)
    data = np.zeros((grid.count, len(repeats), len(listener.channels)), np.float32)
    epoch_means = np.zeros((len(kept), len(listener.channels)))
    for run_index in np.unique(table.run):
        reader = BlockReader(listener.runs[run_index].recording, listener.channels)
        signals = Signals(reader, scans[run_index].trends, study, grid.rate)
        for row in np.flatnonzero(table.run == run_index):
            epoch, _ = signals.evaluate(kept[row].start + kept[row].onset + grid.first, grid.count)
            data[:, columns[row]] += epoch
            epoch_means[row] = epoch.mean(0, float)
        del reader, signals  # before the next run is loaded
    if study.highpass is None:  # a level that all items share would make their patterns alike
        for rows in _group_for_centring(table.run):
            level = epoch_means[rows].mean(0)
            for column in columns[rows]:
                data[:, column] -= level
    data /= repeats[:, None]
    return data


def _group_for_centring(run_indices: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return the rows of each run, or all rows together if some run has few epochs: the mean of
    such a run is largely the response to its own items."""
    groups = [np.flatnonzero(run_indices == index) for index in np.unique(run_indices)]
    return groups if min(map(len, groups)) >= MIN_ITEMS else [np.arange(len(run_indices))]


def _sensors(listener: Hearer) -> Sensors:
    first, names = listener.runs[0].recording, listener.channels
    return Sensors(names, [first.types[n] for n in names], positions(first.open().info, names))


def _scales(data: NDArray, sensors: Sensors, flat: NDArray[np.bool_]) -> NDArray[np.float64]:
    power = np.mean([np.square(sample, dtype=float).mean(0) for sample in data], axis=0)
    scales, types = np.zeros(len(power)), np.array(sensors.types)
    for kind in set(types[~flat]):
        own = (types == kind) & ~flat
        scales[own] = np.sqrt(power[own].mean())
    return scales
