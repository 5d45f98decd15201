"""Predictors against each other: twins, named contrasts, best layers and partitions."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heschl.compare.estimates import estimate
from heschl.compare.scores import Scores, label
from heschl.compare.settings import ContrastSettings
from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.core.params import Params
from heschl.formats.fits import open_fits
from heschl.formats.hdf5 import require_same
from heschl.stats.listeners import best_by_inner_folds, best_without_own_data
from heschl.stats.partition import partition_variance


class Differences:
    """One family of tests. `values` is (listeners, rows of `means`)."""

    def __init__(self, scores: Scores, rows: list[dict], columns: list[NDArray], name: str) -> None:
        self.values = np.reshape(columns, (len(rows), len(scores.listeners))).T
        self.means = pd.DataFrame(rows).join(estimate(self.values, name))
        self.by_listener = pd.DataFrame(
            row | {"listener": label(listener), name: value}
            for row, column in zip(rows, columns, strict=True)
            for listener, value in zip(scores.listeners, column, strict=True)
        )


def pooled(scores: Scores, name: str, score: str, key: str = "") -> NDArray:
    """Each listener's score of a predictor, or its mean over seeds, or over a whole network."""
    table = scores.predictors
    for column in ("predictor", "pooled", "network"):
        if members := list(table.index[table[column] == name]):
            # The baseline adds nothing to itself.
            return np.nan_to_num(scores.values(score, members)).mean(1)
    known = table[["predictor", "pooled", "network"]].stack().dropna()
    raise InputError(f"{key} is {name!r}, which is no predictor. {suggest(name, set(known))}")


def _contrasts(scores: Scores, named: dict[str, ContrastSettings]) -> Differences:
    rows, columns = [], []
    for name, contrast in named.items():
        first, second = (
            pooled(scores, getattr(contrast, side), contrast.score, f"contrasts.{name}.{side}")
            for side in ("first", "second")
        )
        rows.append({"contrast": name} | contrast.model_dump())
        columns.append(first - second)
    return Differences(scores, rows, columns, "difference")


def twins(scores: Scores) -> Differences:
    """Each trained layer against its untrained twin, under the trained one's pooled name."""
    table = scores.predictors
    pairs = table[table["twin_of"].isin(table["pooled"])][["twin_of", "pooled"]].to_numpy()
    return _contrasts(scores, {a: ContrastSettings(first=a, second=b) for a, b in pairs})


def named(scores: Scores, params: Params) -> Differences:
    names = params.names("contrasts")
    return _contrasts(
        scores, {n: params.section(f"contrasts.{n}", ContrastSettings) for n in names}
    )


def best_layers(scores: Scores) -> pd.DataFrame:
    """For each network and reduction, what the best layer scores on data that did not choose it."""
    rows = []
    for (network, reduction), own in scores.predictors.groupby(
        ["network", "reduction"], sort=False
    ):
        members = {name: list(own.index[own["pooled"] == name]) for name in own["pooled"]}
        if len(members) == 1:
            continue
        if len(scores.listeners) > 1:
            layers = [scores.values("unique_rho", seeds).mean(1) for seeds in members.values()]
            chosen, values = best_without_own_data(np.transpose(layers))
        elif scores.baseline.settings["estimator"] == "ridge":
            folds = [np.mean([_by_fold(scores, n) for n in seeds], 0) for seeds in members.values()]
            chosen, values = best_by_inner_folds(*np.transpose(folds, (1, 2, 0)))
        else:
            continue  # boosting keeps no inner scores
        votes = Counter(own["layer"].unique()[chosen]).most_common()
        choice = ", ".join(f"{layer} ({count} of {len(chosen)})" for layer, count in votes)
        row = {"network": network, "reduction": reduction, "chosen": choice}
        rows.append(row | {"unique_rho": values.mean()})
    return pd.DataFrame(rows)


def _by_fold(scores: Scores, name: str) -> NDArray:
    """The only listener's best inner score, and unique_rho, in each fold."""
    joint = scores.fits[name].joint(name, scores.listeners[0])
    return np.array([np.nanmax(joint.curves, (1, 2)), joint.unique_rho.mean(1)])


def partitions(scores: Scores, params: Params) -> Differences:
    rows, columns = [], []
    for name in params.names("partitions"):
        with open_fits(path := paths.partition(name)) as fits:
            require_same(path, fits.protocol, scores.baseline.protocol, "settings")
            asked = params.value(f"partitions.{name}")
            require_same(path, fits.pair, (asked["first"], asked["second"]), "predictors")
            parts = [asdict(partition_variance(*fits.partition(n))) for n in scores.listeners]
            labels = [*(f"only {predictor}" for predictor in fits.pair), "shared"]
        for key, part in zip(parts[0], labels, strict=True):
            rows.append({"partition": name, "part": part})
            columns.append(np.array([own[key].mean() for own in parts]))
    return Differences(scores, rows, columns, "variance")
