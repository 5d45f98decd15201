"""Stage `states`: machine states during each item, averaged over the same tokens as its epochs."""

from collections import defaultdict
from collections.abc import Callable
from itertools import batched
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.console import progress
from heschl.core.errors import InputError
from heschl.core.names import BASELINE
from heschl.core.params import Params
from heschl.dsp.resample import resample
from heschl.extract import state_sources
from heschl.extract.gmm_study import StudyGmm, frame_at
from heschl.extract.phone_states import PhoneStates
from heschl.extract.state_settings import GMM, NETWORKS, StateSettings, sections, state_settings
from heschl.extract.state_sources import Source
from heschl.formats.epochs import Epochs, open_epochs
from heschl.formats.soundtracks import Soundtracks, open_soundtracks
from heschl.formats.states import FRAME_RATE, States, write_states
from heschl.gmm import sphinx
from heschl.gmm.likelihoods import REACH

MAX_VALUES = 2**29  # items x frames x columns, which then take 2 GB
_BATCH = 32  # tokens at a time
Models = dict[str, NDArray[np.float32]]


def run(params: Params, name: str, section: str = "rsa") -> None:
    settings = state_settings(params, f"{section}.{name}")
    networks = {entry: kind for entry, kind in sections(params).items() if kind in NETWORKS}
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_epochs(paths.epochs(name), study.digest) as epochs,
    ):
        tokens = Tokens(epochs, round(settings.duration * FRAME_RATE))
        acoustics = _standard(tokens.sample(state_sources.features(BASELINE, study)))
        if settings.source == GMM:
            models, facts = _gmm(study, tokens, settings.phones)
        else:
            source = (
                state_sources.network(params, networks[settings.source], settings, study)
                if settings.source in networks
                else state_sources.features(settings.source, study)
            )
            models, facts = _other(source, study, tokens, settings, settings.source in networks)
        facts = settings.model_dump() | {"by_phone": settings.phones} | facts
        write_states(
            paths.states(name), States(epochs.items, models, acoustics, facts), epochs.digest
        )


class Tokens:
    """Every stretch of a soundtrack that went into an epoch, weighted as it is in the epochs."""

    def __init__(self, epochs: Epochs, frames: int) -> None:
        self.frames, self._items = frames, len(epochs.items)
        self._weights: dict[int, dict[tuple[float, int], float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._totals = np.zeros(self._items, np.float32)
        for heard in (listener.heard for listener in epochs.listeners):
            repeats = np.bincount(heard.item, minlength=self._items)
            self._totals += repeats > 0
            for track, onset, item in zip(heard.soundtrack, heard.onset, heard.item, strict=True):
                self._weights[int(track)][float(onset), int(item)] += 1 / repeats[item]

    def mean(self, reader: Callable[[int], Callable[[list[float]], NDArray]]) -> NDArray:
        """Return (items, frames, columns).

        `reader` takes a soundtrack's number. What it returns takes the times of first frames,
        and gives (times, frames, columns).
        """
        total = np.zeros(0, np.float32)
        for track in progress(sorted(self._weights), "Machine states"):
            read, tokens = reader(track), sorted(self._weights[track].items())
            for batch in batched(tokens, _BATCH, strict=False):
                values = read([onset + 0.5 / FRAME_RATE for (onset, _), _ in batch])
                if not total.size:
                    total = self._empty(values.shape[2])
                for ((_, item), weight), own in zip(batch, values, strict=True):
                    total[item] += weight * own
        total /= self._totals[:, None, None]
        return total

    def _empty(self, columns: int) -> NDArray[np.float32]:
        if self._items * self.frames * columns > MAX_VALUES:
            raise InputError(
                f"{self._items} items of {self.frames} frames and {columns} states exceed "
                f"{MAX_VALUES:,} values. Lower states.duration or epochs.most_frequent."
            )
        return np.zeros((self._items, self.frames, columns), np.float32)

    def sample(
        self, source: Source, watch: Callable[[int, NDArray], None] = lambda *_: None
    ) -> NDArray:
        """The same of a source at any rate. `watch` is shown each soundtrack's values."""

        def reader(track: int) -> Callable[[list[float]], NDArray]:
            watch(track, values := source.values(track))
            return lambda times: np.stack(
                [
                    resample(values, source.rate, time - source.start, FRAME_RATE, self.frames)
                    for time in times
                ]
            )

        return self.mean(reader)


def _standard(patterns: NDArray) -> NDArray[np.float32]:
    """Features come in different units, and a correlation would hear only the largest."""
    mean, spread = patterns.mean((0, 1), float), patterns.std((0, 1), float)
    varies = spread > 1e-6 * np.abs(mean)
    return ((patterns - mean) / np.where(varies, spread, np.inf)).astype(np.float32)


def _gmm(study: Soundtracks, tokens: Tokens, by_phone: bool) -> tuple[Models, dict[str, Any]]:
    gmm = StudyGmm(study)
    spoken = [p for p, phone in enumerate(gmm.phones) if phone.isalpha() and phone != "SIL"]

    def reader(track: int) -> Callable[[list[float]], NDArray]:
        observed = gmm.observe(gmm.cepstra[track])

        def read(times: list[float]) -> NDArray:
            rows = np.add.outer([frame_at(time) for time in times], np.arange(tokens.frames))
            states = gmm.mixtures(observed.take(rows.ravel(), 0, mode="clip"))
            return torch.cat([states[p] for p in spoken], 1).unflatten(0, rows.shape).numpy()

        return read

    patterns = tokens.mean(reader)
    parts = np.split(patterns, np.cumsum([gmm.mixtures.sizes[p] for p in spoken])[:-1], axis=2)
    models = {gmm.phones[p]: part for p, part in zip(spoken, parts, strict=True)}
    facts = {
        "description": "log likelihoods of the tied triphone states of pocketsphinx's GMM-HMM",
        "look_ahead": round(sphinx.WINDOW / 2 + REACH / sphinx.FRAME_RATE, 4),
    }
    return models if by_phone else {GMM: patterns}, facts | gmm.word_accuracy()


def _other(
    source: Source, study: Soundtracks, tokens: Tokens, settings: StateSettings, layer: bool
) -> tuple[Models, dict[str, Any]]:
    if not settings.phones:
        patterns = tokens.sample(source)
        return {settings.source: patterns if layer else _standard(patterns)}, source.facts
    states = PhoneStates()
    patterns = tokens.sample(
        source,
        lambda i, values: states.add(study.tracks[i].phones, values, source.rate, source.start),
    )
    description = f"phone states read linearly from {source.facts['description']}"
    return states.read(patterns), source.facts | {"description": description}
