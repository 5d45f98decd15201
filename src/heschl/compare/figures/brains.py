"""Figures of where and when: topographies, source maps and TRFs."""

import re
from collections import defaultdict

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from heschl.compare.estimates import ALPHA
from heschl.compare.figures.scores import BLUE, RED
from heschl.compare.trfs import MeanTrf
from heschl.formats.responses import INTRACRANIAL, Listener
from heschl.formats.spaces import Points

_UNITS = {"mag": (1e15, "fT"), "grad": (1e13, "fT/cm"), "eeg": (1e6, "µV")}
_UNITS |= dict.fromkeys(INTRACRANIAL, _UNITS["eeg"])


class Sensors:
    """Types of sensor differ in unit, so one is shown: magnetometers where there are any."""

    def __init__(self, listeners: list[Listener], fitted: pd.DataFrame) -> None:
        """`fitted` has a row for each point that has scores, with its place."""
        types = {
            name: kind
            for listener in listeners
            for name, kind in zip(listener.points.values(), listener.sensors.types, strict=True)
        }
        self.kind = min(fitted["point"].map(types), key=list(_UNITS).index)
        shown = fitted[fitted["point"].map(types) == self.kind]
        self.names = list(shown["point"])
        # Planar gradiometers come in pairs at one place, where a map shows their mean.
        self.places: dict[tuple, list[str]] = defaultdict(list)
        for name, place in zip(self.names, shown[["x", "y", "z"]].to_numpy(), strict=True):
            if self.kind not in INTRACRANIAL and np.nan_to_num(place).any():
                self.places[tuple(place.round(4))].append(name)

    def topographies(self, table: pd.DataFrame, score: str, predictors: list[str]) -> Figure:
        import eelbrain  # two seconds to import, and a study without positions needs none of it
        from matplotlib import pyplot

        matplotlib.use("agg")
        eelbrain.configure(frame=False, show=False)
        first = {name: names[0] for names in self.places.values() for name in names}
        sensor = eelbrain.Sensor(np.array(list(self.places)), list(dict.fromkeys(first.values())))
        places = table.groupby(["predictor", table["point"].map(first)], sort=False)
        means, least = places[score].mean(), places["p"].min()
        maps = [eelbrain.NDVar(means[name][sensor.names].to_numpy(), sensor) for name in predictors]
        plot = eelbrain.plot.Topomap(
            maps,
            vmax=max(float(each.abs().max()) for each in maps) or 1,
            cmap="RdBu_r",
            sensors="",
            axtitle=[_wrapped(name) for name in predictors],
            columns=min(5, len(maps)),
            axw=1.9,
            margins={"left": 0, "right": 0, "wspace": 0.2, "bottom": 0, "hspace": 0.2, "top": 0.4},
        )
        for i, name in enumerate(predictors * (score == "unique_rho")):
            if marked := list(least[name].index[least[name] <= ALPHA]):
                plot.mark_sensors(marked, i, size=3, color="black", marker="o")
        plot.figure.colorbar(plot.axes[0].images[0], ax=plot.axes, fraction=0.03, label=score)
        pyplot.close(plot.figure)
        return plot.figure

    def trf(self, trf: MeanTrf) -> Figure:
        scale, unit = _UNITS[self.kind]
        figure = Figure((max(5, 2.3 * len(trf.features)), 2.3), layout="constrained")
        panels = figure.subplots(1, len(trf.features), sharey=True, squeeze=False)[0]
        lags = 1000 * trf.lags
        for i, axes in enumerate(panels):
            if trf.null is not None:
                axes.fill_between(lags, *scale * trf.null[:, i], color="#d8d8d8", linewidth=0)
            lines = [np.column_stack([lags, scale * weights]) for weights in trf.weights[i]]
            axes.add_collection(LineCollection(lines, colors=BLUE, linewidths=0.3))
            bar = {"color": RED, "linewidth": 2, "transform": axes.get_xaxis_transform()}
            axes.fill_between(lags, 0.01, 0.02, (trf.p[i] <= ALPHA).any(0), **bar)
            axes.set(title=trf.features[i], xlabel="Lag [ms]", xlim=lags[[0, -1]])
            axes.autoscale(axis="y")
        panels[0].set_ylabel(f"{unit} per SD")
        return figure


def source_maps(table: pd.DataFrame, points: Points, score: str, predictors: list[str]) -> Figure:
    """Each hemisphere from its side, with the highest value along the line of sight on top."""
    columns = min(3, len(predictors))
    rows = -(-len(predictors) // columns)
    figure = Figure((0.8 + 3 * columns, 1.5 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    limit = table[table["predictor"].isin(predictors)][score].abs().max() or 1
    # The left hemisphere faces left, and the right one stands beside it and faces right.
    length = np.ptp(points.positions[:, 1]) + 0.01
    behind = points.positions[:, 1] - points.positions[:, 1].min() + 0.005
    across = np.where(points.hemispheres == 1, behind, -behind) / length
    size = np.clip(12_000 / len(across) ** 0.9, 3, 60)
    for axes, name in zip(panels, predictors, strict=False):
        own = table[table["predictor"] == name].assign(across=across).sort_values(score)
        style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "linewidths": 0}
        dots = axes.scatter(own["across"], own["z"] / length, size, own[score], **style)
        dots.set_rasterized(True)
        marked = own[(own["p"] <= ALPHA) & (score == "unique_rho")]
        axes.scatter(marked["across"], marked["z"] / length, size / 8, "black", linewidths=0)
        axes.set(title=_wrapped(name), aspect="equal")
    for axes in panels:
        axes.set_axis_off()
    figure.colorbar(dots, ax=panels, shrink=0.8, label=score)
    return figure


def _wrapped(name: str) -> str:
    return re.sub(r"_(layer\d+)_", r" \1\n", name)
