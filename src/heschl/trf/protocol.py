"""Everything about a fit that must be the same for all predictors."""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.formats.responses import Listener, Responses
from heschl.formats.soundtracks import Soundtrack, Soundtracks
from heschl.trf.folds import assign_blocks, require_filled
from heschl.trf.lags import lag_samples
from heschl.trf.moments import spans
from heschl.trf.settings import TrfSettings
from heschl.trf.speech import running_speech

_FLAT = 1e-5  # a channel's spread in one block, against the reference of `_find_flat_channels`
_RESIDUE = 1e-9  # against its largest in any block: the rounding error of filtering a constant
_LEAST_SPEECH = 0.25  # of the scored samples; less is only the ends of long words


@dataclass(frozen=True)
class Plan:
    """One listener's share of the protocol."""

    listener: str
    order: list[int]  # the listener's segments, by soundtrack
    soundtracks: list[int]  # in that order
    blocks: list[NDArray[np.int8]]  # in that order; for each sample, -1 if it is not scored
    columns: list[int]  # the channels in use
    channels: list[str]
    flat: list[str]
    split: int  # blocks in a fold: with two folds, lambda is chosen between the halves of one
    speech: list[NDArray[np.int8]] | None  # in that order, 1 for running speech; None if too little

    @property
    def folds(self) -> list[NDArray[np.int8]]:
        return [blocks // self.split for blocks in self.blocks]

    @property
    def halves(self) -> list[NDArray[np.int8]]:
        return [blocks % self.split for blocks in self.blocks]

    def take(self, responses: Responses, segment: int) -> NDArray:
        """The channels in use."""
        data = responses.data(self.listener, segment)
        return data.take(self.columns, 1) if self.flat else data

    @property
    def design(self) -> bytes:
        """Equal for listeners who can share Gram matrices."""
        labels = np.concatenate([self.soundtracks, *self.blocks]).astype("<i8")
        return hashlib.sha256(labels.data).digest()


def _find_flat_channels(ranges: NDArray, channel_types: list[str]) -> NDArray[np.bool_]:
    """Return which channels have a negligible range in some block of (blocks, channels) `ranges`.

    An artefact sets a channel's largest range, so the reference is its median over blocks or,
    for a channel that is dead in most blocks, the block's median over channels of its type.
    """
    peer_ranges = np.empty_like(ranges)
    for channel_type in set(channel_types):
        has_type = np.equal(channel_types, channel_type)
        peer_ranges[:, has_type] = np.quantile(
            ranges[:, has_type], 0.5, axis=1, method="lower", keepdims=True
        )
    median, largest = np.quantile(ranges, [0.5, 1], axis=0, method="lower")
    reference = np.maximum(median, np.minimum(peer_ranges, largest))
    return np.any(ranges <= np.maximum(_FLAT * reference, _RESIDUE * largest), axis=0)


class Protocol:
    """Built from the settings and the responses alone, so it cannot depend on a predictor."""

    def __init__(self, settings: TrfSettings, responses: Responses, study: Soundtracks) -> None:
        self.settings, self.rate = settings, responses.rate
        self.lags = lag_samples(self.rate, settings.tmin, settings.tmax)
        self.gap = (len(self.lags) - 1) / self.rate
        self.matches = study.matches
        self._split = 2 if settings.folds == 2 else 1
        self._speech = cache(lambda n, audio: running_speech(study, n, self.rate, audio))
        self.plans = [self._plan(each, responses, study.tracks) for each in responses.listeners]
        plans = [(plan.listener, plan.design, plan.channels) for plan in self.plans]
        parts = (responses.digest, self.rate, self.lags, self.gap, settings.model_dump(), plans)
        speech = b"".join(part.tobytes() for plan in self.plans for part in plan.speech or [])
        self.digest = hashlib.sha256(repr(parts).encode() + speech).hexdigest()

    def _plan(self, listener: Listener, responses: Responses, tracks: list[Soundtrack]) -> Plan:
        segments, count = listener.segments, self.settings.folds * self._split
        order = sorted(range(len(segments)), key=lambda i: segments[i].soundtrack)
        numbers = [segments[i].soundtrack for i in order]
        labels = assign_blocks([tracks[n] for n in numbers], self.rate, count, self.matches)
        blocks = [
            np.where(segments[i].valid, own, -1).astype(np.int8)
            for i, own in zip(order, labels, strict=True)
        ]

        try:
            require_filled(blocks, count, self.settings.folds, self.rate, listener.name)
        except InputError as error:
            if not listener.artefacts:
                raise
            longest = max(listener.artefacts, key=lambda artefact: artefact.duration)
            raise InputError(f"{error} The longest masked artefact is in {longest}.") from None
        spread = np.zeros((count, len(listener.sensors.names)))
        for i, own in zip(order, blocks, strict=True):
            data = responses.data(listener.name, i)
            for block in np.unique(own[own >= 0]):
                parts = [data[start:stop] for start, stop in spans(own == block)]
                extremes = [end(part, 0) for part in parts for end in (np.min, np.max)]
                spread[block] = np.maximum(spread[block], np.ptp(extremes, axis=0))
        names = np.array(listener.sensors.names)
        flat = _find_flat_channels(spread, listener.sensors.types) | np.isin(names, listener.flat)
        if flat.all():
            raise InputError(
                f"Every channel of listener {listener.name} is flat in some fold. "
                "Cover the dead stretch with a BAD annotation."
            )
        columns = np.flatnonzero(~flat).tolist()
        kept, dropped = names[~flat].tolist(), names[flat].tolist()
        speech = self._enough_speech(numbers, np.concatenate(blocks) // self._split)
        return Plan(
            listener.name, order, numbers, blocks, columns, kept, dropped, self._split, speech
        )

    def _enough_speech(self, soundtracks: list[int], folds: NDArray) -> list[NDArray] | None:
        for audio in (False, True):  # the audio is slow to read, and can only add pauses
            labels = [self._speech(n, audio) for n in soundtracks]
            sizes = np.bincount(folds[folds >= 0], np.concatenate(labels)[folds >= 0])
            if sizes.sum() < _LEAST_SPEECH * np.sum(folds >= 0) or sizes.min() < self.rate:
                return None
        return [label.astype(np.int8) for label in labels]
