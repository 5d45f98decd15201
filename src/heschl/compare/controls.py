"""What a reader needs to judge the scores: the null, the ceiling and the choice of lambda."""

import numpy as np
import pandas as pd

from heschl.compare.scores import Scores, label
from heschl.core import paths
from heschl.core.names import BASELINE
from heschl.formats.ceilings import read_ceilings
from heschl.stats.shifts import shift_test


def bounds(scores: Scores) -> pd.DataFrame:
    """Each listener's baseline between its circular-shift null and the noise ceiling."""
    fits, rows = scores.baseline, []
    ceilings = read_ceilings(paths.CEILINGS, fits.responses)
    for listener, channels in fits.channels.items():
        rho, ceiling = fits.fit(BASELINE, listener).rho.mean(), ceilings[listener]
        row = {"listener": label(listener), "rho_cv": rho}
        row |= dict.fromkeys(("null_low", "null_high", "p"), np.nan)
        if (null := fits.null(BASELINE, listener)) is not None:
            means = null.mean(1, keepdims=True)
            row["null_low"], row["null_high"] = np.quantile(means, [0.05, 0.95])
            row["p"] = shift_test([rho], means).p[0]
        fitted = ceiling.rho[np.isin(ceiling.channels, channels)]
        row["ceiling"] = fitted.mean() if fitted.size else np.nan
        row |= {"ceiling_from": ceiling.method, "coverage": ceiling.coverage}
        rows.append(row | {"statement": ceiling.statement})
    return pd.DataFrame(rows)


def lambda_curves(scores: Scores) -> pd.DataFrame:
    """Each predictor alone: its inner score at each relative lambda, and how often that won."""
    tables = []
    for name, fits in scores.fits.items():
        own = [fits.fit(name, listener) for listener in scores.listeners]
        columns = {
            "predictor": name,
            "lambda": fits.settings["lambdas"],
            "inner_rho": np.mean([fit.curves for fit in own], (0, 1)),
            "chosen": np.mean([fit.lambdas[:, None] == fit.grid for fit in own], (0, 1)),
        }
        tables.append(pd.DataFrame(columns).sort_values("lambda"))
    return pd.concat(tables)


def checks(scores: Scores, curves: pd.DataFrame | None) -> pd.DataFrame:
    columns = ["shifted_rho", "shifted_p", "speech_rho_cv", "speech_unique_rho"]
    table = scores.predictors[["predictor", "features", "look_ahead"]].join(scores.means[columns])
    if curves is not None:
        tried = curves.dropna().groupby("predictor")["chosen"]
        table = table.assign(lowest_lambda=tried.first(), highest_lambda=tried.last())
    return table
