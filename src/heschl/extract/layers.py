"""A network's hidden states while it hears each soundtrack, reduced layer by layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from heschl.core import paths
from heschl.core.console import say
from heschl.core.errors import InputError, suggest
from heschl.core.names import NONCAUSAL
from heschl.core.parallel import Workers
from heschl.extract import look_ahead, reductions
from heschl.extract.look_ahead import Model
from heschl.extract.settings import LayerSettings
from heschl.extract.stride_bias import correct_stride_bias
from heschl.formats.features import Features, FeatureSet
from heschl.formats.soundtracks import Soundtrack, Soundtracks, open_soundtracks
from heschl.nets.device import task_size

Key = tuple[str, str]  # a layer and a reduction
Chunk = tuple[int, dict[Any, Tensor]]  # a soundtrack's number, and its next frames by layer or key
_LONG = 30  # seconds of work, from which its length is announced
_SHARE = 30  # seconds of audio, at least, in a task; its moments are then smaller than its states
_WRITTEN = 2**20  # values that are gathered for writing, since HDF5 is slow to append
_BYTES = 2**30  # that a network needs while it listens


@dataclass(frozen=True)
class _Job:
    load: Callable[[], Model]
    name: str
    layers: list[str]
    settings: LayerSettings
    soundtracks: Path
    seconds: float  # of all soundtracks

    @property
    def fitted(self) -> list[str]:
        return [kind for kind in self.settings.reductions if kind in reductions.FITTED]


@dataclass
class _Heard:
    """What a task left on disk: states if a reduction has yet to be fitted, or else features."""

    path: Path
    order: list[tuple[int, dict[Any, torch.Size]]] = field(default_factory=list)

    def write(self, chunks: Iterator[Chunk]) -> None:
        with self.path.open("wb") as file:
            for track, values in chunks:
                self.order.append((track, {name: each.shape for name, each in values.items()}))
                for each in values.values():
                    file.write(each.float().contiguous().numpy().data)

    def take(self) -> Iterator[Chunk]:
        with self.path.open("rb") as file:
            for track, shapes in self.order:
                yield track, {name: _read(file, shape) for name, shape in shapes.items()}
        self.path.unlink()


def _read(file: BinaryIO, shape: torch.Size) -> Tensor:
    return torch.from_numpy(np.fromfile(file, np.float32, shape.numel())).view(shape)


def extract_layers(
    load: Callable[[], Model],
    name: str,
    definition: dict[str, Any],
    settings: LayerSettings,
    study: Soundtracks,
    out: Features,
    pool: Workers,
) -> None:
    """Each task calls `load`, which must be picklable, for the model on its own device."""
    model = load()
    ahead = look_ahead.measure(model)
    layers = list(ahead) if settings.layers is None else [f"layer{n}" for n in settings.layers]
    for layer in layers:
        if layer not in ahead:
            raise InputError(f"extract.layers: {name} has no {layer}. {suggest('', ahead)}")
    seconds = [track.duration for track in study.tracks]
    job = _Job(load, name, layers, settings, study.path, sum(seconds))
    size = task_size(_BYTES + 4 * model.audio_rate * max(seconds))

    paths.SCRATCH.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=paths.SCRATCH) as scratch:
        tasks = [(job, own, Path(scratch, str(i))) for i, own in enumerate(_shares(study.tracks))]
        files: list[_Heard] = []
        columns: dict[Key, list[str]] = {}
        sums: dict[Key, reductions.Sums] = {}
        for heard, own_columns, own_sums in pool.map(_hear, tasks, f"Running {name}", size):
            files.append(heard)
            columns |= own_columns
            for key, own in own_sums.items():
                sums.setdefault(key, reductions.Sums(len(own.total))).merge(own)
        chunks: Iterator[Chunk] = (chunk for heard in files for chunk in heard.take())
        if job.fitted:
            chunks = _reduce(chunks, model, settings, sums, columns)
        for track, features in _joined(chunks):
            for (layer, kind), values in features.items():
                label = f"{name}_{layer}_{kind}" + NONCAUSAL * (ahead[layer] > 0)
                facts = {"layer": layer, "reduction": kind, "look_ahead": ahead[layer]}
                timing = model.frame_rate, model.first_frame
                item = FeatureSet(label, columns[layer, kind], *timing, definition | facts)
                out.add(item, track, values.numpy())


def _joined(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for track, own in groupby(chunks, lambda chunk: chunk[0]):
        for _, first in own:
            more = _WRITTEN // sum(values.numel() for values in first.values())
            parts = [first, *(features for _, features in islice(own, more))]
            yield track, {key: torch.cat([part[key] for part in parts]) for key in first}


def _shares(tracks: list[Soundtrack]) -> list[dict[int, Soundtrack]]:
    """The soundtracks of each task, by number. They do not depend on the number of workers."""
    shares: list[dict[int, Soundtrack]] = []
    for i, track in enumerate(tracks):
        if not shares or sum(each.duration for each in shares[-1].values()) >= _SHARE:
            shares.append({})
        shares[-1][i] = track
    return shares


def _hear(
    job: _Job, tracks: dict[int, Soundtrack], path: Path
) -> tuple[_Heard, dict[Key, list[str]], dict[Key, reductions.Sums]]:
    """Run the network once, and return its file, the features' columns and the states' moments."""
    model, heard = job.load(), _Heard(path)
    columns: dict[Key, list[str]] = {}
    sums: dict[Key, reductions.Sums] = {}
    chunks = _listen(model, job, tracks)
    if job.fitted:
        heard.write(_observe(chunks, model.frame_rate, tracks, job.fitted, sums))
    else:
        heard.write(_reduce(chunks, model, job.settings, {}, columns))
    return heard, columns, sums


def _listen(model: Model, job: _Job, tracks: dict[int, Soundtrack]) -> Iterator[Chunk]:
    heard, start, announce = 0.0, perf_counter(), 0 in tracks
    with open_soundtracks(job.soundtracks) as study:
        for i, track in tracks.items():
            for states in model.listen(study.render(track, model.audio_rate), i):
                heard += len(states[job.layers[0]]) / model.frame_rate
                spent = perf_counter() - start
                if announce and spent > 3 and (expected := spent * job.seconds / heard) > _LONG:
                    minutes = f"{expected / 60:.1f} min for {job.seconds / 60:.1f} min of audio"
                    say(f"{job.name} would take one worker about {minutes}.")
                    announce = False
                yield i, {layer: states[layer] for layer in job.layers}


def _observe(
    chunks: Iterator[Chunk],
    rate: float,
    tracks: dict[int, Soundtrack],
    kinds: list[str],
    sums: dict[Key, reductions.Sums],
) -> Iterator[Chunk]:
    """Pass the chunks on, adding their scored frames to `sums`."""
    current, scored = -1, np.zeros(0, bool)
    for track, states in chunks:
        if track != current:
            current, scored = track, tracks[track].scored(rate)
        for layer, hidden in states.items():
            rows = hidden.index_select(0, torch.from_numpy(np.flatnonzero(scored[: len(hidden)])))
            for kind in kinds:
                if (layer, kind) not in sums:
                    sums[layer, kind] = reductions.Sums(hidden.shape[1])
                sums[layer, kind].add(reductions.FITTED[kind](rows))
        scored = scored[len(hidden) :]
        yield track, states


def _reduce(
    chunks: Iterator[Chunk],
    model: Model,
    settings: LayerSettings,
    sums: dict[Key, reductions.Sums],
    columns: dict[Key, list[str]],
) -> Iterator[Chunk]:
    """Turn states into features, and note the names of their `columns`."""
    built: dict[Key, reductions.Reduction] = {}
    previous: dict[tuple[int, str], Tensor] = {}
    for track, states in chunks:
        features = {}
        for layer, hidden in states.items():
            for kind in settings.reductions:
                if (key := (layer, kind)) not in built:
                    reduction = reductions.build(kind, hidden.shape[1], sums.get(key), settings)
                    reference_states = look_ahead.get_reference_states(model).get(layer)
                    built[key] = correct_stride_bias(reduction, kind, reference_states)
                    columns[key] = built[key].columns
                features[key] = built[key].apply(hidden, previous.get((track, layer), hidden[:1]))
        previous = {(track, layer): hidden[-1:] for layer, hidden in states.items()}
        yield track, features
