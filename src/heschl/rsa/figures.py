"""An analysis's figures and their captions, drawn without a display or OpenGL.

Each public function fills an empty figure, and returns its caption.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from heschl.rsa.brains import Brains
from heschl.rsa.results import Results
from heschl.rsa.second_order import Structure, scaling

_SHOWN_AT = 0.09  # seconds: the window whose second-order structure the paper shows
_BLUE, _RED = "#2166ac", "#b2182b"


def _panels(figure: Figure, count: int, width: float, height: float, **shared: bool) -> list[Axes]:
    columns = min(count, int(10.5 // width))
    rows = -(-count // columns)
    scale = 1 if count > 2 else 1.7
    figure.set_size_inches(scale * width * columns + 0.8, scale * height * rows + 0.6)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())  # type: ignore[call-overload]
    for unused in axes[count:]:
        unused.set_visible(False)
    return axes[:count]


def _plane(brains: Brains) -> NDArray[np.float64]:
    """Every point of the space: sensors from above, or each hemisphere from its side."""
    x, y, z = brains.space.positions.T
    if brains.space.kind == "sensors":
        polar, azimuth = np.arctan2(np.hypot(x, y), z - min(z.min(), 0)), np.arctan2(y, x)
        return np.column_stack([polar * np.cos(azimuth), polar * np.sin(azimuth)])
    forward = y - y.min() + 0.05 * np.ptp(y)  # the backs of the two heads face each other
    return np.column_stack([np.where(brains.space.hemispheres, forward, -forward), z])


def _map_panels(figure: Figure, brains: Brains, count: int) -> list[Axes]:
    return _panels(figure, count, *((1.5, 1.6) if brains.space.kind == "sensors" else (2.6, 1.15)))


def _map(axes: Axes, brains: Brains, values: NDArray, **colours: Any) -> PathCollection:
    """Of points that lie behind each other, the one with the largest value is seen."""
    plane = _plane(brains)
    places = len(np.unique((plane / np.ptp(plane) * 200).round(), axis=0))
    size = (
        np.clip(6000 / places, 1.5, 60)
        * (axes.get_position().width * axes.figure.bbox.width / 200) ** 2
    )
    axes.scatter(plane[:, 0], plane[:, 1], s=size, c="0.88", linewidths=0, rasterized=True)
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    axes.set(aspect="equal")
    axes.set_axis_off()
    shown = plane[brains.mask][order]
    return axes.scatter(
        shown[:, 0], shown[:, 1], s=size, c=values[order], linewidths=0, rasterized=True, **colours
    )


def _view(brains: Brains) -> str:
    if brains.space.kind == "sensors":
        return "Sensors are seen from above, with the nose at the top."
    return "Each hemisphere is seen from its side, the left on the left, with the largest in front."


def maps(figure: Figure, r: Results) -> str:
    limit, plane = np.nanmax(np.abs(r.test.z)), _plane(r.brains)[r.brains.mask]
    panels = _map_panels(figure, r.brains, len(r.features.names))
    for f, axes in enumerate(panels):
        lag, point = r.peak(f)
        dots = _map(axes, r.brains, r.test.z[lag, f], cmap="RdBu_r", vmin=-limit, vmax=limit)
        marked, size = plane[r.significant[lag, f]], dots.get_sizes()[0] / 5
        axes.scatter(marked[:, 0], marked[:, 1], s=size, c="black", linewidths=0, rasterized=True)
        p = r.p[lag, f, point]
        axes.set_title(f"{r.features.names[f]}\n{1000 * r.lag(lag):g} ms, p = {p:.2g}")
    figure.colorbar(dots, ax=panels, label="Standardised fit, z", shrink=0.6, aspect=30)
    return (
        "The fit of each map over the root mean square of its permutations, at its best tested "
        f"lag. Black dots mark p ≤ {r.settings.alpha:g} ({r.settings.correction}), and titles give "
        f"the smallest p. {_view(r.brains)}"
    )


def _curves(
    figure: Figure, r: Results, x: NDArray, curves: list[NDArray], label: str
) -> list[Axes]:
    panels = _panels(figure, len(curves), 1.5, 1.15)
    for f, (axes, curve) in enumerate(zip(panels, curves, strict=True)):
        axes.axhline(0, color="0.7", linewidth=0.6)
        axes.plot(1000 * x, curve, ".-", color=_RED if r.significant[:, f].any() else "0.4", ms=3)
        axes.set_title(r.features.names[f])
        axes.locator_params(nbins=3)
    figure.supxlabel(label)
    figure.supylabel("Sum of betas" if r.structure else "Spearman's rho")
    return panels


def courses(figure: Figure, r: Results) -> str:
    peaks = [r.peak(f) for f in range(len(r.features.names))]
    curves = [r.maps.courses[r.tested[lag], :, f, point] for f, (lag, point) in enumerate(peaks)]
    _curves(figure, r, r.times, curves, "Middle of the model's window (ms)")
    return (
        "The fit in each window, at each map's peak; red where the map has a significant point. "
        "The peak was chosen for its mean, so these curves run high even by chance."
    )


def lags(figure: Figure, r: Results) -> str:
    curves = list(np.nanmax(r.maps.fits, axis=2).T)
    panels = _curves(figure, r, r.lags, curves, "Lag of the brain behind the model (ms)")
    for axes, curve in zip(panels, curves, strict=True):
        axes.plot(1000 * r.lags[r.tested], curve[r.tested], "ko", mfc="none", clip_on=False)
    return "The largest fit of any point at each lag. Only the circled lags were tested."


def ceiling(figure: Figure, r: Results) -> str:
    shares = {
        "Explained by the models": r.maps.by_models,
        "Explained by the covariates": r.maps.by_covariates,
        "Noise ceiling": r.maps.ceiling,
    }
    means = {title: share[r.tested].mean(0) for title, share in shares.items()}
    shown = {title: share for title, share in means.items() if np.nan_to_num(share).any()}
    panels = _map_panels(figure, r.brains, len(shown))
    figure.set_size_inches(3.3 * len(shown), 2.7 if r.brains.space.kind == "sensors" else 1.9)
    for axes, (title, share) in zip(panels, shown.items(), strict=True):
        figure.colorbar(_map(axes, r.brains, share, cmap="viridis"), ax=axes, shrink=0.7)
        axes.set_title(title)
    return (
        "Shares of the variance of the listeners' mean RDM at the tested lags. The ceiling is the "
        "share on which listeners agree (Cronbach's alpha), and needs two of them. The models' "
        f"share is not cross-validated. {_view(r.brains)}"
    )


def _shown(r: Results) -> tuple[int, str]:
    window = int(np.abs(r.times - _SHOWN_AT).argmin())
    return window, f"in the window centred {1000 * r.times[window]:g} ms after the onset"


def similarity(figure: Figure, r: Results, structure: Structure) -> str:
    (window, when), phones, names = _shown(r), np.array(r.features.models), r.features.names
    feature = names.index("sonorant") if "sonorant" in names else 0
    has, order = r.features.chi[feature] > 0, np.lexsort(-r.features.chi[::-1])
    figure.set_size_inches(11, 5.2)
    left, right = figure.subplots(1, 2)
    image = left.imshow(structure.similarity[window][np.ix_(order, order)], cmap="viridis")
    left.set_xticks(range(len(phones)), phones[order], rotation=90, fontsize=6)
    left.set_yticks(range(len(phones)), phones[order], fontsize=6)
    figure.colorbar(image, ax=left, label="Spearman's rho", shrink=0.7)
    plane, fidelity = scaling(structure.similarity[window])
    right.scatter(*plane[has].T, color=_RED, label=names[feature])
    right.scatter(*plane[~has].T, color=_BLUE, marker="^", label="others")
    for phone, place in zip(phones, plane, strict=True):
        right.annotate(phone, place, (4, 2), textcoords="offset points", fontsize=7)
    right.set(aspect="equal", xticks=[], yticks=[])
    right.spines[:].set_visible(False)
    right.legend()
    return (
        f"Similarity of the phones' model RDMs {when}, and its multidimensional scaling, which "
        f"knows nothing of the features. Distances in the plane correlate {fidelity:.2f} with "
        "1 - rho."
    )


def second_order(figure: Figure, r: Results, structure: Structure) -> str:
    figure.set_size_inches(8, 1 + 0.18 * len(r.features.names))
    left, right = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(r.features.names))
    for axes, values in ((left, structure.davies_bouldin), (right, structure.eta_squared)):
        axes.barh(rows, values.mean(0), xerr=values.std(0), color=_BLUE)
    left.set_yticks(rows, r.features.names)
    left.set(xlabel="Davies-Bouldin index (lower is better)", ylim=(len(rows), -1))
    right.set(xlabel="Eta squared")
    right.axvline(1 / (len(r.features.models) - 1), color=_RED, linewidth=0.8)
    return (
        "How well each feature divides the phones' model RDMs: mean and standard deviation over "
        "windows. The red line is the eta squared of a random division."
    )
