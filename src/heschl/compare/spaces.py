"""Scores at each point and in each region of a space of sensors or sources."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heschl.compare.estimates import against_shifts, estimate, known_mean
from heschl.compare.scores import label
from heschl.compare.settings import StatisticsSettings
from heschl.core.names import BASELINE
from heschl.formats.maps import Maps
from heschl.stats.listeners import FEWEST_LISTENERS
from heschl.stats.maps import map_test

REGION_COLUMNS = ["space", "region", "predictor", "listener", "rho_cv", "delta_rho", "unique_rho"]


def _null(maps: Maps, name: str) -> NDArray:
    """A whole layer is too costly to refit, so it may lack the null that the others have."""
    return maps.null.get(name, np.full_like(next(iter(maps.null.values())), np.nan))


def map_tests(
    values: NDArray, edges: NDArray, settings: StatisticsSettings, tail: int
) -> NDArray[np.float64]:
    """p of (listeners, maps, points, ...), corrected over all the maps together."""
    listeners, count, points, *lags = values.shape
    if listeners < FEWEST_LISTENERS or not count:
        return np.full(values.shape[1:], np.nan)
    apart = (edges + points * np.arange(count)[:, None, None]).reshape(-1, 2)
    flat = values.reshape(listeners, count * points, *lags)
    test = map_test(
        flat, apart, method=settings.maps, tail=tail, permutations=settings.permutations
    )
    return test.p.reshape(values.shape[1:])


def by_point(maps: Maps, others: list[str], settings: StatisticsSettings) -> pd.DataFrame:
    """The means over listeners, and p of unique_rho, corrected over points and predictors."""
    shape = len(others), len(maps.listeners), len(maps.points.names)
    unique = np.reshape([maps.unique[name] for name in others], shape).swapaxes(0, 1)
    mean = known_mean(unique, 0)
    if maps.null and len(maps.listeners) < FEWEST_LISTENERS:
        p = against_shifts(mean, np.stack([known_mean(_null(maps, n), 1) for n in others], 1))
    else:
        p = map_tests(unique, maps.points.edges, settings, tail=1)
    place = dict(zip("xyz", maps.points.positions.T, strict=True))
    tables = []
    for i, name in enumerate([BASELINE, *others], -1):
        rho, before = (known_mean(maps.alone[key], 0) for key in (name, BASELINE))
        columns = {"predictor": name, "point": maps.points.names, **place, "rho_cv": rho}
        tested = (
            {"unique_rho": mean[i], "p": p[i]} if i >= 0 else {"unique_rho": np.nan, "p": np.nan}
        )
        tables.append(pd.DataFrame(columns | {"delta_rho": rho - before} | tested))
    return pd.concat(tables)


def by_region(space: str, maps: Maps, others: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each listener, and the means, with p corrected over regions and predictors."""
    tables, unique, null = [], [], []
    for region, mask in maps.points.regions.items():
        before = known_mean(maps.alone[BASELINE][:, mask], 1)
        if np.isnan(before).all():
            continue
        for name in [BASELINE, *others]:
            rho, gain = known_mean(maps.alone[name][:, mask], 1), np.nan * before
            if name != BASELINE:
                unique.append(gain := known_mean(maps.unique[name][:, mask], 1))
                null += [known_mean(_null(maps, name)[..., mask], 2)] if maps.null else []
            columns = [
                space,
                region,
                name,
                list(map(label, maps.listeners)),
                rho,
                rho - before,
                gain,
            ]
            tables.append(pd.DataFrame(dict(zip(REGION_COLUMNS, columns, strict=True))))
    if not tables:
        return pd.DataFrame(columns=REGION_COLUMNS), pd.DataFrame()
    table = pd.concat(tables).dropna(subset="rho_cv")
    means = table.groupby(REGION_COLUMNS[:3], sort=False)[["rho_cv", "delta_rho"]].mean()
    tested = estimate(np.transpose(unique), "unique_rho", np.stack(null, 2) if null else None)
    tested.index = means.index[means.index.get_level_values("predictor") != BASELINE]
    return table, means.assign(**tested).reset_index()
