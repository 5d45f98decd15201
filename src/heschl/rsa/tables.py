"""An analysis as tidy tables. Times are in seconds, and a cell that has no value is empty."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from pandas import DataFrame

from heschl.rsa.permutations import pooled_thresholds
from heschl.rsa.results import Results
from heschl.rsa.second_order import Structure
from heschl.rsa.summary import peak

Rows = Iterator[dict[str, Any]]


def by_feature(results: Results) -> dict[str, DataFrame]:
    """The small tables, by name."""
    tables = {
        "features": _features(results),
        "lags": _lags(results),
        "time_courses": _courses(results),
        "collinearity": _collinearity(results),
    }
    if results.structure:
        tables["second_order"] = _second_order(results, results.structure)
    return {name: DataFrame(rows) for name, rows in tables.items()}


def by_point(results: Results) -> dict[str, DataFrame]:
    """The large ones, with a row for each point or each pair of phones."""
    tables = {"fits": _fits(results), "points": _points(results)}
    if results.structure:
        tables["similarity"] = _similarity(results, results.structure)
        tables["betas"] = _betas(results)
    return {name: DataFrame(rows) for name, rows in tables.items()}


def _features(r: Results) -> Rows:
    for f, name in enumerate(r.features.names):
        place = {"feature": name, "point": r.brains.names[r.peak(f)[1]]}
        yield place | peak(r, f) | {"vif": r.feature_inflation[:, f].mean()}


def _lags(r: Results) -> Rows:
    null = r.maps.null[..., ~r.maps.masked]
    levels = {alpha: pooled_thresholds(null, alpha) for alpha in (0.05, 0.01, 0.001)}
    fits, names = r.maps.fits, r.brains.names
    for f, k in np.ndindex(fits.shape[1], len(fits)):
        point = np.nanargmax(fits[k, f])
        thresholds = {
            f"pooled_threshold_{alpha}": theta[r.tested.index(k), f] if k in r.tested else np.nan
            for alpha, theta in levels.items()
        }
        place = {"feature": r.features.names[f], "lag": r.lags[k], "point": names[point]}
        yield place | {"largest_fit": fits[k, f, point]} | thresholds


def _courses(r: Results) -> Rows:
    for f, name in enumerate(r.features.names):
        lag, point = r.peak(f)
        place = {"feature": name, "lag": r.lag(lag), "point": r.brains.names[point]}
        for time, fit in zip(r.times, r.maps.courses[r.tested[lag], :, f, point], strict=True):
            yield place | {"time": time, "fit": fit}


def _collinearity(r: Results) -> Rows:
    kinds = {"model": (r.features.models, r.model_inflation)}
    if r.structure:
        kinds["feature"] = r.features.names, r.feature_inflation
    for kind, (names, inflation) in kinds.items():
        for name, own in zip(names, inflation.T, strict=True):
            yield {"kind": kind, "name": name, "mean_vif": own.mean(), "largest_vif": own.max()}


def _fits(r: Results) -> Rows:
    columns, names = {"fit": r.fits} | vars(r.test), r.brains.names
    for k, f, p in np.ndindex(r.fits.shape):
        place = {"feature": r.features.names[f], "lag": r.lag(k), "point": names[p]}
        values = {key: column[k, f, p] for key, column in columns.items()}
        yield place | values | {"significant": int(r.significant[k, f, p])}


def _points(r: Results) -> Rows:
    maps, names, millimetres = r.maps, r.brains.names, 1000 * r.brains.positions
    for k, p in np.ndindex(maps.ceiling.shape):
        yield {
            "point": names[p],
            **dict(zip(("x_mm", "y_mm", "z_mm"), millimetres[p], strict=True)),
            "patch_size": len(r.brains.patches[p]),
            "masked": int(maps.masked[p]),
            "constant": int(maps.constant[p]),
            "lag": r.lags[k],
            "r2_covariates": maps.by_covariates[k, p],
            "r2_models": maps.by_models[k, p],
            "ceiling": maps.ceiling[k, p],
        }


def _betas(r: Results) -> Rows:
    betas, names = r.maps.betas[r.tested], r.brains.names
    for k, m, p in np.ndindex(betas.shape):
        phone = r.features.models[m]
        yield {"phone": phone, "lag": r.lag(k), "point": names[p], "beta": betas[k, m, p]}


def _second_order(r: Results, structure: Structure) -> Rows:
    measures = {"davies_bouldin": structure.davies_bouldin, "eta_squared": structure.eta_squared}
    for f, name in enumerate(r.features.names):
        row: dict[str, Any] = {"feature": name, "phones": int(r.features.chi[f].sum())}
        for key, values in measures.items():
            row |= {key: values[:, f].mean(), f"{key}_sd": values[:, f].std()}
        yield row


def _similarity(r: Results, structure: Structure) -> Rows:
    for time, matrix in zip(r.times, structure.similarity, strict=True):
        for (i, first), (j, second) in combinations(enumerate(r.features.models), 2):
            yield {"time": time, "phone": first, "other": second, "rho": matrix[i, j]}
