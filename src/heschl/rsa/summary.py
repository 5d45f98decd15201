"""An analysis in a few values and sentences."""

from typing import Any

import numpy as np

from heschl.rsa.results import Results

HIGH_INFLATION = 10
_MEASURED = ("word_accuracy", "words_tested", "words_unknown", "look_ahead")


def rounded(value: Any) -> float | None:
    """To six digits, which is all that float32 RDMs give. None stands for NaN."""
    return float(f"{value:.6g}") if np.isfinite(value) else None


def peak(results: Results, feature: int) -> dict[str, Any]:
    lag, point = results.peak(feature)
    return {
        "fit": rounded(results.fits[lag, feature, point]),
        "z": rounded(results.test.z[lag, feature, point]),
        "p": rounded(results.p[lag, feature, point]),
        "lag": results.lag(lag),
        "significant_points": int(results.significant[:, feature].any(0).sum()),
    }


def headline(results: Results) -> dict[str, Any]:
    """For DVC's metrics, which take neither lists nor NaN."""
    maps, features = results.maps, results.features.names
    ceiling = maps.ceiling[results.tested][:, ~maps.masked]
    values = {
        "simulated": results.header.simulated,
        "listeners": len(results.brains.listeners),
        "items": results.items,
        "items_left_out": results.header.left_out,
        "presentations_left_out": results.dropped,
        "points": int(np.sum(~maps.masked)),
        "masked_points": int(maps.masked.sum()),
        "constant_patches": int(maps.constant.sum()),
        "relabel": "shift" if results.shifted else "shuffle",
        "permutations": len(maps.null),
        "correction": results.settings.correction,
        "significant_features": int(results.significant.any((0, 2)).sum()),
        "largest_r2": rounded(np.nanmax(maps.by_models[results.tested])),
        "largest_ceiling": rounded(np.fmax.reduce(ceiling, axis=None)),
        "largest_inflation": rounded(results.feature_inflation.mean(0).max()),
        **{key: results.facts.get(key) for key in _MEASURED},
        "features": {name: peak(results, f) for f, name in enumerate(features)},
    }
    return {key: value for key, value in values.items() if value is not None}


def warnings(results: Results) -> list[str]:
    maps, features, notes = results.maps, results.features, []
    inflated = np.array(features.names)[results.feature_inflation.mean(0) > HIGH_INFLATION]
    if inflated.size:
        notes.append(
            f"Collinear models inflate the variance of {', '.join(inflated)} more than "
            f"{HIGH_INFLATION}-fold: an empty map says little there."
        )
    if constant := maps.constant.sum():
        notes.append(f"Constant patches were left out: {constant}, over listeners and windows.")
    if maps.masked.any():
        notes.append(f"Masked for want of data: {maps.masked.sum()} of {len(maps.masked)} points.")
    if features.unlisted:
        notes.append(f"The phone table lacks {', '.join(features.unlisted)}, which are left out.")
    if results.ordered:
        notes.append(
            "The models depend on the order of presentation, so "
            + (
                "labels were shifted along it, and not shuffled."
                if results.shifted
                else "shuffled labels give p values that are too small if there is drift."
            )
        )
    if results.settings.correction == "pooled":
        notes.append("Pooled thresholds do not control the family-wise error rate.")
    return notes


def methods(results: Results) -> str:
    settings, facts, brains = results.settings, results.facts, results.brains
    who = "simulated listeners" if results.header.simulated else "listeners"
    where = {"sensors": "sensors", "surface": "cortical vertices, along the surface"}.get(
        brains.space.kind, "points of a volume"
    )
    fit = (
        f"The RDMs of {len(results.features.models)} phones were fitted together by least squares, "
        "and a feature's fit is the sum of its phones' coefficients"
        if facts["by_phone"]
        else "The fit is Spearman's correlation between the two"
    )
    known = {
        "presentation": "distance in presentation and number of repeats",
        "acoustics": "correlation and Euclidean RDMs of the acoustic baseline",
    }
    covariates = "; ".join(text for key, text in known.items() if key in settings.covariates)
    correction = (
        "corrected for all points, maps and lags by the maximum standardised statistic"
        if settings.correction == "family-wise"
        else "from each map's null pooled over points, without family-wise correction"
    )
    relabelling = (
        "circular shifts and reversals of the items' labels in their order of presentation"
        if results.shifted
        else "permutations of the items' labels"
    )
    lags = ", ".join(f"{1000 * lag:g}" for lag in results.lags[results.tested])
    sentences = [
        f"Searchlight RSA (Wingfield et al. 2017) of {results.items} items and "
        f"{len(brains.listeners)} {who}, with epochs at {results.header.rate} Hz and repeats "
        "averaged.",
        f"Model RDMs are correlation distances between {facts['description']}, in "
        f"{len(results.times)} windows of {1000 * settings.window:g} ms, "
        f"{1000 * settings.step:g} ms apart, in the first {1000 * facts['duration']:g} ms.",
        f"Brain RDMs are correlation distances within {settings.radius_mm:g} mm of each of "
        f"{len(brains.patches)} {where}, {lags} ms later, averaged over listeners.",
        f"{fit}, averaged over windows.",
        f"Covariates: {covariates or 'none'}.",
        f"One-sided p values come from {len(results.maps.null)} {relabelling}, "
        f"{correction} (alpha {settings.alpha:g}).",
        "They speak of these listeners' mean RDM, and a significant fit may be wholly acoustic.",
    ]
    if facts.get("look_ahead"):
        sentences.append(f"A machine state hears {1000 * facts['look_ahead']:.0f} ms ahead.")
    if "word_accuracy" in facts:
        sentences.append(
            f"The recogniser named {facts['word_accuracy']:.1%} of {facts['words_tested']} tokens, "
            "choosing among the study's words."
        )
    return " ".join([*sentences, *warnings(results)])
