"""Every predictor's scores, by listener and for the group."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heschl.compare.estimates import estimate
from heschl.core.names import BASELINE, NONCAUSAL, TWIN
from heschl.formats.fits import Fits


def label(listener: str) -> str:
    """A spreadsheet would turn 01 into 1."""
    return f"sub-{listener}"


class Scores:
    """`predictors` and `means` have a row for each predictor, `by_listener` one for each pair."""

    def __init__(self, every: Mapping[str, Fits]) -> None:
        self.fits, self.baseline = every, every[BASELINE]
        self.listeners, self.others = list(self.baseline.channels), list(every)[1:]
        self.predictors = pd.DataFrame([self._describe(name) for name in every], list(every))
        rows = [self._score(name, listener) for name in every for listener in self.listeners]
        self.by_listener = table = pd.DataFrame(rows)
        before = np.tile(table["rho_cv"][: len(self.listeners)], len(every))
        table.insert(3, "delta_rho", table["rho_cv"] - before)

        means = table.drop(columns=["listener", "channels"]).groupby("predictor", sort=False).mean()
        self.null = self._null()
        tested = estimate(self.values("unique_rho"), "unique_rho", self.null)
        control = estimate(self.values("shifted_rho"), "shifted_rho")
        tested.index = control.index = pd.Index(self.others)
        self.means = means.assign(**tested, shifted_p=control["p"])

    def values(self, score: str, predictors: list[str] | None = None) -> NDArray:
        """(listeners, predictors), by default for all but the baseline."""
        every = self.by_listener[score].to_numpy(float).reshape(len(self.fits), -1)
        names = self.others if predictors is None else predictors
        return every[self.predictors.index.get_indexer(names)].T

    def ranked(self) -> list[str]:
        """All but the baseline, from the highest unique_rho down."""
        return sorted(self.others, key=lambda name: -self.means["unique_rho"][name])

    def _describe(self, name: str) -> dict:
        fits = self.fits[name]
        known = fits.definition(name)
        row = {"predictor": name, "features": len(fits.columns(name))}
        row |= {key: known.get(key) for key in ("wer", "look_ahead", "layer", "reduction")}
        row |= {"network": None, "pooled": name, "twin_of": None}
        if "trained" in known and "layer" in known:
            rest = f"_{known['layer']}_{known['reduction']}" + NONCAUSAL * name.endswith(NONCAUSAL)
            network = known["model"] + TWIN * (not known["trained"])
            twin_of = None if known["trained"] else known["model"] + rest
            row |= {"network": network, "pooled": network + rest, "twin_of": twin_of}
        versions = ", ".join(f"{library} {number}" for library, number in fits.versions.items())
        return row | {"definition": json.dumps(known, ensure_ascii=False), "versions": versions}

    def _score(self, name: str, listener: str) -> dict:
        fits = self.fits[name]
        alone = fits.fit(name, listener)
        scores = dict.fromkeys(("rho_cv", "unique_rho", "shifted_rho", "speech_unique_rho"))
        scores |= {"rho_cv": alone.rho, "speech_rho_cv": alone.speech_rho}
        if name != BASELINE:
            joint = fits.joint(name, listener)
            scores |= {"unique_rho": joint.unique_rho, "speech_unique_rho": joint.speech_unique_rho}
            scores["shifted_rho"] = fits.shifted(name, listener).unique_rho
        means = {key: np.nan if rho is None else rho.mean() for key, rho in scores.items()}
        channels = alone.rho.shape[1]
        return {"predictor": name, "listener": label(listener), **means, "channels": channels}

    def _null(self) -> NDArray | None:
        """(shifts, listeners, predictors), and NaN for a predictor that was not refitted."""
        shape = self.baseline.settings["shifts"], len(self.listeners), len(self.others)
        means = np.full(shape, np.nan)
        for i, j in np.ndindex(shape[1:]):
            name = self.others[j]
            if (null := self.fits[name].null(name, self.listeners[i])) is not None:
                means[:, i, j] = null.mean(1)
        return means if np.isfinite(means).any() else None
