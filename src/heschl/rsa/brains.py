"""The points that the searchlight visits, and each listener's patterns there."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.formats import epochs as stored
from heschl.formats.hdf5 import require_same
from heschl.formats.responses import INTRACRANIAL
from heschl.formats.spaces import Points, open_space
from heschl.formats.states import FRAME_RATE
from heschl.rsa.group import Listener
from heschl.rsa.patches import Patches, in_space, on_surface
from heschl.rsa.settings import RsaSettings, SourceRsaSettings
from heschl.study.geometry import validate_scale


@dataclass(frozen=True)
class Brains:
    space: Points
    mask: NDArray[np.bool_]  # the searchlight's points among those of the space
    patches: Patches
    listeners: list[Listener]
    values: int  # in a pattern, for each point
    types: list[str]  # of the sensors; empty for sources

    @property
    def names(self) -> list[str]:
        return [self.space.names[i] for i in np.flatnonzero(self.mask)]

    @property
    def positions(self) -> NDArray[np.float64]:
        return self.space.positions[self.mask]


class _Reader:
    """It holds no open file, so that it can be sent to another process."""

    def __init__(self, epochs: stored.Epochs, window: float) -> None:
        self._path, self._header, self._items = epochs.path, epochs.header, len(epochs.items)
        self.samples = round(window * epochs.header.rate)

    def items(self, listener: stored.Listener) -> NDArray[np.bool_]:
        return np.bincount(listener.heard.item, minlength=self._items) > 0

    def _window(self, listener: str, frame: int) -> Tensor:
        """(channels, items, samples)."""
        first = round((frame / FRAME_RATE - self._header.tmin) * self._header.rate)
        with stored.open_epochs(self._path) as epochs:
            data = epochs.data(listener, slice(first, first + self.samples))
        return torch.from_numpy(data).permute(2, 1, 0)

    def sensors(
        self, listener: stored.Listener, channel: NDArray, frame: int, points: NDArray
    ) -> Tensor:
        # Types of sensor have different units, and are brought to one RMS.
        scales = torch.from_numpy(listener.scales[channel[points], None, None]).float()
        return self._window(listener.name, frame)[channel[points]] / scales

    def sources(
        self, listener: str, kernel: Tensor, channels: list[int], frame: int, points: NDArray
    ) -> Tensor:
        estimates = torch.tensordot(kernel[points], self._window(listener, frame)[channels], 1)
        return estimates.transpose(1, 2).flatten(2)  # a point's components, one after another


def on_sensors(epochs: stored.Epochs, settings: RsaSettings, key: str) -> Brains:
    """A sensor lies at the mean of its positions in the listeners' heads."""
    everyone, reader = epochs.listeners, _Reader(epochs, settings.window)
    places: dict[str, list[NDArray]] = {}
    types: dict[str, str] = {}
    for listener in everyone:
        own = listener.sensors
        validate_scale(own.positions, own.types, f"{key}: listener {listener.name}")
        for i in np.flatnonzero(listener.scales):
            types[own.names[i]] = own.types[i]
            places.setdefault(own.names[i], []).extend(
                [own.positions[i]] * bool(np.isfinite(own.positions[i]).all())
            )
    if len(everyone) > 1 and set(types.values()) & set(INTRACRANIAL):
        raise InputError(f"{key}: no two heads share electrodes. Name one in study.listeners.")
    if unplaced := [name for name in places if not places[name]]:
        raise InputError(
            f"{key}: the position of {', '.join(unplaced[:8])} is not known, so no searchlight "
            "can be drawn. Add the positions to the recordings, or mark those channels bad."
        )
    names, positions = list(places), np.array([np.mean(p, axis=0) for p in places.values()])
    listeners = []
    for listener in everyone:
        good = {listener.sensors.names[i]: i for i in np.flatnonzero(listener.scales)}
        channel = np.array([good.get(name, -1) for name in names])
        patterns = partial(reader.sensors, listener, channel)
        listeners.append(Listener(reader.items(listener), channel >= 0, patterns))
    numbers, sides = np.arange(len(names)), (positions[:, 0] > 0).astype(np.int64)
    space = Points("sensors", "", names, positions, np.empty((0, 2), np.int64), numbers, sides, {})
    patches = in_space(positions, settings.radius_mm / 1000)
    return Brains(space, numbers >= 0, patches, listeners, reader.samples, list(types.values()))


def on_sources(epochs: stored.Epochs, settings: SourceRsaSettings, key: str) -> Brains:
    everyone, reader = epochs.listeners, _Reader(epochs, settings.window)
    listeners, components = [], 1
    with open_space(path := paths.space(settings.space)) as space:
        require_same(path, space.listeners, [each.name for each in everyone], "listeners")
        points = space.points
        mask = _mask(points, settings.regions, key)
        for listener in everyone:
            inverse = space.inverse(listener.name)
            absent = set(inverse.channels) - set(listener.sensors.names)
            require_same(path, absent, set(), "channels")
            morph, components = inverse.morph[np.flatnonzero(mask)], inverse.kernel.shape[1]
            moved = morph @ inverse.kernel.reshape(len(inverse.kernel), -1)
            kernel = torch.from_numpy(moved).float().unflatten(1, (components, -1))
            channels = [listener.sensors.names.index(name) for name in inverse.channels]
            patterns = partial(reader.sources, listener.name, kernel, channels)
            listeners.append(
                Listener(reader.items(listener), kernel.flatten(1).any(1).numpy(), patterns)
            )
    radius = settings.radius_mm / 1000
    patches = (
        on_surface(points.positions, points.edges, mask, radius)
        if points.kind == "surface"
        else in_space(points.positions[mask], radius)
    )
    return Brains(points, mask, patches, listeners, components * reader.samples, [])


def _mask(points: Points, regions: list[str] | None, key: str) -> NDArray[np.bool_]:
    if regions is None:
        return np.ones(len(points.names), bool)
    for region in regions:
        if region not in points.regions:
            raise InputError(f"{key}.regions has {region!r}. {suggest(region, points.regions)}")
    return np.any([points.regions[region] for region in regions], axis=0)
