"""Figures of scores: rankings, contrasts, layer profiles and controls."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from heschl.compare.contrasts import Differences
from heschl.compare.estimates import ALPHA, estimate
from heschl.compare.scores import Scores
from heschl.core.names import BASELINE, TWIN

BLUE, RED, GREY = "#1f4e79", "#b2182b", "#8c8c8c"


def _forest(axes: Axes, values: NDArray, means: pd.DataFrame, label: str) -> None:
    """A row for each column of (listeners, rows). `means` has the mean first, as `estimate`."""
    rows, spread = np.arange(len(means)), np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.scatter(values, rows + spread[:, None], s=5, color=BLUE, alpha=0.3, linewidths=0)
    axes.hlines(rows, means["ci_low"], means["ci_high"], color=BLUE)
    faces = np.where(means["p"] <= ALPHA, RED, "white")
    axes.scatter(means.iloc[:, 0], rows, s=24, c=faces, edgecolors=BLUE, zorder=3)
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    axes.locator_params("x", nbins=4)


def _rows(labels: list[str], panels: int) -> tuple[Figure, NDArray]:
    figure = Figure((2.6 * panels + 2.6, 0.8 + 0.27 * len(labels)), layout="constrained")
    axes = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    axes[0].set_yticks(range(len(labels)), labels)
    return figure, axes


def ranking(scores: Scores, twins: Differences) -> Figure:
    names = scores.ranked()
    figure, axes = _rows(names, 2 + bool(len(twins.means)))
    means = scores.means.loc[names]
    tested = means[["unique_rho", "ci_low", "ci_high", "p"]]
    _forest(axes[0], scores.values("unique_rho", names), tested, "unique_rho: beyond this baseline")
    axes[0].scatter(means["shifted_rho"], range(len(names)), s=40, marker="|", color="black")
    if len(twins.means):
        place = pd.Index(twins.means["first"]).get_indexer(scores.predictors["pooled"][names])
        values = np.where(place >= 0, twins.values[:, place], np.nan)
        own = twins.means.reindex(place)[["difference", "ci_low", "ci_high", "p"]]
        _forest(axes[1], values, own, "unique_rho: trained minus untrained")
    deltas = scores.values("delta_rho", names)
    untested = estimate(deltas, "delta_rho").assign(p=1)
    _forest(axes[-1], deltas, untested, "delta_rho: alone, minus the baseline")
    return figure


def differences(family: Differences, labels: list[str], label: str) -> Figure:
    figure, (axes,) = _rows(labels, 1)
    _forest(axes, family.values, family.means.iloc[:, -4:], label)
    return figure


def layer_profiles(scores: Scores) -> Figure:
    table = scores.predictors.dropna(subset="network")
    groups = table.groupby([table["network"].str.removesuffix(TWIN), "reduction"], sort=False)
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    figure = Figure((0.6 + 3 * columns, 3.6 * rows), layout="constrained")
    panels = figure.subfigures(rows, columns, squeeze=False).ravel()
    for panel, ((model, reduction), both) in zip(panels, groups, strict=False):
        pair = panel.subplots(2, sharex=True)
        for axes, score in zip(pair, ("unique_rho", "delta_rho"), strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            for network, own in both.groupby("network", sort=False):
                seeds = own.groupby("layer", sort=False)["predictor"].agg(list)
                values = np.transpose([scores.values(score, names).mean(1) for names in seeds])
                means, layers = (
                    estimate(values, score),
                    [n.removeprefix("layer") for n in seeds.index],
                )
                colour, name = (BLUE, "trained") if network == model else (GREY, "untrained")
                axes.plot(layers, means[score], "o-", color=colour, markersize=3, label=name)
                axes.fill_between(layers, means["ci_low"], means["ci_high"], fc=colour, alpha=0.15)
            axes.set(ylabel=score)
        pair[0].set_title(f"{model}, {reduction}")
        pair[0].legend()
        pair[1].set_xlabel("Layer")
    return figure


def error_rates(scores: Scores) -> Figure:
    table = scores.predictors.dropna(subset="wer").join(scores.means)
    figure = Figure((8, 2.6), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2), ("delta_rho", "unique_rho"), strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for network, own in table.groupby("network", sort=False):
            axes.scatter(100 * own["wer"], own[score], s=14, label=network)
        axes.set(xlabel="Word error rate [%]", ylabel=score)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure


def bounds(table: pd.DataFrame) -> Figure:
    figure = Figure((3.2 + 0.25 * len(table), 2.6), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(table))
    axes.axhline(0, color=GREY, linewidth=0.6)
    if table["ceiling"].notna().any():
        axes.scatter(places, table["ceiling"], s=120, marker="_", c="black", label="noise ceiling")
    axes.scatter(places, table["rho_cv"], s=20, color=BLUE, label="baseline", zorder=3)
    if table["p"].notna().any():
        ends = table["null_low"], table["null_high"]
        axes.vlines(places, *ends, color="#c8c8c8", linewidth=7, label="shifted, 5% to 95%")
    axes.set_xticks(places, table["listener"], rotation=90)
    axes.set(ylabel="rho_cv", xlim=(-0.7, len(table) - 0.3))
    figure.legend(loc="outside right upper")
    return figure


def lambda_curves(table: pd.DataFrame, named: list[str]) -> Figure:
    figure = Figure((8, 2.8), layout="constrained")
    axes = figure.subplots()
    for name, own in table[table["lambda"] > 0].groupby("predictor", sort=False):
        style = {"label": name} if name in named else {"color": "#d0d0d0", "zorder": 1}
        style |= {"color": "black"} if name == BASELINE else {}
        axes.plot(np.log10(own["lambda"]), own["inner_rho"], **style)
    axes.set(xlabel="log10 of the relative lambda", ylabel="Correlation in the inner folds")
    figure.legend(loc="outside right upper")
    return figure
