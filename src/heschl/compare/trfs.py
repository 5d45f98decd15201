"""The listeners' mean TRFs, and where they differ from zero."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heschl.compare.estimates import known_mean
from heschl.compare.settings import StatisticsSettings
from heschl.compare.spaces import map_tests
from heschl.core.names import BASELINE
from heschl.formats.fits import Fits
from heschl.formats.responses import Listener
from heschl.formats.spaces import Points

_FEATURES, _CHANNELS = 4, 400  # the strongest are kept


@dataclass(frozen=True)
class MeanTrf:
    features: list[str]
    channels: list[str]
    lags: NDArray
    weights: NDArray  # (features, channels, lags)
    p: NDArray  # likewise
    null: NDArray | None  # (2, features, lags): the lowest and highest weight of any shift

    def table(self) -> pd.DataFrame:
        axes = {"feature": self.features, "channel": self.channels, "lag": self.lags}
        index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        return pd.DataFrame(
            {"weight": self.weights.ravel(), "p": self.p.ravel()}, index
        ).reset_index()


def mean_trf(
    fits: Fits,
    name: str,
    listeners: list[Listener],
    points: Points,
    shown: list[str],
    settings: StatisticsSettings,
) -> MeanTrf:
    """At the points `shown`. Any predictor but the baseline is taken from its joint fit."""
    columns, number = fits.columns(name), {point: i for i, point in enumerate(shown)}

    def read(listener: Listener) -> tuple[list[int], NDArray]:
        own = [number.get(listener.points[channel], -1) for channel in fits.channels[listener.name]]
        trf = fits.trf(name, listener.name, joint=name != BASELINE)[:, -len(columns) :]
        return [i for i in own if i >= 0], trf[..., np.array(own) >= 0].astype(float)

    # Power is the same under every sign flip, so choosing by it leaves the test exact.
    power = np.zeros((len(columns), len(shown)))
    for own, trf in map(read, listeners):
        power[:, own] += np.square(trf).sum(0)
    features = np.sort(np.argsort(-power.sum(1), kind="stable")[:_FEATURES])
    channels = np.sort(np.argsort(-power.sum(0), kind="stable")[:_CHANNELS])
    values = np.full((len(listeners), len(features), len(channels), len(fits.lags)), np.nan)
    for row, (own, trf) in zip(values, map(read, listeners), strict=True):
        places = pd.Index(own).get_indexer(channels)
        row[:, places >= 0] = trf[:, features][..., places[places >= 0]].transpose(1, 2, 0)

    names = [shown[i] for i in channels]
    edges = pd.Index(names).get_indexer(np.array(points.names)[points.edges].ravel()).reshape(-1, 2)
    p = map_tests(values, edges[(edges >= 0).all(1)], settings, tail=0)
    band = None
    if (null := fits.null_trfs(name)) is not None and (drawn := np.isin(null[0], names)).any():
        shifted = null[1][:, :, features][..., drawn]
        band = np.array([shifted.min((0, 3)).T, shifted.max((0, 3)).T])
    return MeanTrf([columns[i] for i in features], names, fits.lags, known_mean(values, 0), p, band)
