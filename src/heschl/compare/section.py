"""The TRF analysis's section of the report: what is shown, in which order and with which words."""

import json
from collections import Counter

import pandas as pd

from heschl.compare import controls, methods
from heschl.compare.comparison import Comparison
from heschl.compare.figures import brains
from heschl.compare.figures import scores as drawings
from heschl.compare.trfs import mean_trf
from heschl.core import paths
from heschl.core.names import BASELINE, SENSORS
from heschl.formats.responses import INTRACRANIAL
from heschl.formats.sections import Section
from heschl.formats.soundtracks import open_soundtracks
from heschl.stats.listeners import FEWEST_LISTENERS

_MAPS, _TRFS, _CURVES = 10, 3, 8  # of the best predictors, how many are drawn
_LEAST_PLACES = 8  # for a topography
_FOREST = (
    "Small points are listeners, and bars 95% intervals of the mean. A mean is red where its "
    "corrected p is at most 0.05."
)


def write(section: Section, result: Comparison) -> None:
    _ranking(section, result)
    _contrasts(section, result)
    _layers(section, result)
    _maps(section, result)
    _checks(section, result)
    section.heading("Methods")
    section.text(methods.paragraph(result))
    _provenance(section, result)


def _ranking(section: Section, result: Comparison) -> None:
    scores = result.scores
    section.heading("Ranking")
    if scores.others:
        section.text(
            'unique_rho means "beyond this baseline": what a predictor adds to it, on held-out '
            "data. It is no proof of learning, since any acoustics that the baseline lacks also "
            "count, and a random network has those. Only trained minus untrained twin speaks of "
            f"learning. {methods.test(scores)}"
        )
        caption = f"{_FOREST} The black tick is the predictor's time-shifted copy."
        section.figure("ranking", drawings.ranking(scores, result.twins), caption)
    caption = (
        "rho_cv is a predictor's held-out correlation on its own, and delta_rho that minus the "
        "baseline's. The interval and p are of unique_rho. twin is unique_rho of the trained "
        "network minus its untrained twin's, with seeds pooled. wer is the word error rate."
    )
    section.table("scores", result.table().loc[[BASELINE, *scores.ranked()]], caption)


def _contrasts(section: Section, result: Comparison) -> None:
    twins, named, parts = result.twins, result.named, result.partitions
    if any(len(family.means) for family in (twins, named, parts)):
        section.heading("Contrasts")
    tested = "p is one-sided for first above second, by sign flips, and corrected within the table."
    if len(result.scores.listeners) == 1:
        tested = "With one listener, contrasts are not tested."
    if len(twins.means):
        table = twins.means.drop(columns=["contrast", "score"])
        section.table("twins", table, f"unique_rho, trained minus untrained. {tested}")
        section.data("twins-by-listener", twins.by_listener)
    if len(named.means):
        figure = drawings.differences(named, list(named.means["contrast"]), "first minus second")
        section.figure("contrasts", figure, _FOREST)
        section.table("contrasts", named.means, f"The contrasts that the settings name. {tested}")
        section.data("contrasts-by-listener", named.by_listener)
    if len(parts.means):
        labels = list(parts.means["partition"] + ": " + parts.means["part"])
        section.figure("partitions", drawings.differences(parts, labels, "Variance"), _FOREST)
        caption = "Held-out explained variance, as rho times its size. A part can be negative."
        section.table("partitions", parts.means, caption)
        section.data("partitions-by-listener", parts.by_listener)


def _layers(section: Section, result: Comparison) -> None:
    scores = result.scores
    if scores.predictors["network"].isna().all():
        return
    section.heading("Layers")
    caption = "Means over listeners and seeds, with 95% intervals."
    section.figure("layers", drawings.layer_profiles(scores), caption)
    if len(result.best_layers):
        chooser = "the other listeners" if len(scores.listeners) > 1 else "each fold's inner folds"
        caption = (
            f"The best layer as {chooser} choose it, and what that choice scores on data that had "
            "no part in it. The highest value of the ranking is optimistic, and this is not."
        )
        section.table("best-layers", result.best_layers, caption)
    if scores.predictors["wer"].notna().any():
        caption = "Each point is one predictor of a network that was trained here, or of its twin."
        section.figure("error-rates", drawings.error_rates(scores), caption)


def _maps(section: Section, result: Comparison) -> None:
    scores, listeners = result.scores, result.responses.listeners
    best = scores.ranked()[:_MAPS]
    shown = {"rho_cv": [BASELINE, *best[:4]], "delta_rho": best, "unique_rho": best}
    table = result.points[SENSORS]
    sensors = brains.Sensors(
        listeners, table[table["predictor"] == BASELINE].dropna(subset="rho_cv")
    )
    section.heading("Maps")
    for space, table in result.points.items():
        section.data(f"map-{space}", table)
        if space == SENSORS and len(sensors.places) < _LEAST_PLACES:
            section.text(f"No topographies: {len(sensors.places)} sensors have a known position.")
            continue
        for score, names in shown.items():
            if not names:
                continue
            if space == SENSORS:
                figure, where = sensors.topographies(table, score, names), f"{sensors.kind} sensors"
            else:
                figure = brains.source_maps(table, result.maps[space].points, score, names)
                where = f"the sources of {space}, with the left and right hemisphere from the side"
            caption = f"Mean {score} at {where}, for the best predictors."
            caption += _marks(table, len(listeners)) * (score == "unique_rho")
            section.figure(f"map-{space}-{score}", figure, caption)
    if len(result.regions):
        caption = "p is of unique_rho, corrected over the regions and predictors of each space."
        section.table("regions", result.regions, caption)

    section.heading("TRFs")
    tested = (
        "A red bar marks lags that lie in a significant region of channels and lags, two-sided and "
        "corrected within the figure."
    )
    if len(listeners) < FEWEST_LISTENERS or sensors.kind in INTRACRANIAL:
        tested = f"They are not tested, since that takes {FEWEST_LISTENERS} listeners at a channel."
    section.text(
        f"Each line is the mean over listeners at one {sensors.kind} channel, for the strongest "
        f"features. A predictor's TRF is its part of the fit with the baseline. {tested}"
    )
    for name in [BASELINE, *best[:_TRFS]]:
        points = result.maps[SENSORS].points
        trf = mean_trf(scores.fits[name], name, listeners, points, sensors.names, result.settings)
        null = " Grey is the range of its circularly shifted copies." * (trf.null is not None)
        value = scores.fits[name].trf_lambda(name)
        penalty = "" if value is None else f", at a relative lambda of {value:g} for all listeners"
        section.figure(f"trf-{name}", sensors.trf(trf), f"The TRF of {name}{penalty}.{null}")
        section.data(f"trf-{name}", trf.table())


def _marks(table: pd.DataFrame, listeners: int) -> str:
    if table["p"].isna().all():
        return f" This map is not tested, since that takes {FEWEST_LISTENERS} listeners."
    dots = " Dots mark p of at most 0.05, corrected over points and all predictors"
    if listeners < FEWEST_LISTENERS:
        return f"{dots}, against circular shifts."
    return f"{dots}. The test speaks for a cluster as a whole, and not for each of its points."


def _checks(section: Section, result: Comparison) -> None:
    scores, bounds = result.scores, result.bounds
    section.heading("Null and noise ceiling")
    for statement, own in bounds.groupby("statement", sort=False):
        who = "All listeners" if len(own) == len(bounds) else ", ".join(own["listener"])
        section.text(f"{who}: {statement}")
    caption = "The baseline's score for each listener, as a mean over channels."
    section.figure("bounds", drawings.bounds(bounds), caption)
    caption += " coverage is the share of the scored samples that the ceiling rests on."
    tested = " p is against its circular shifts, uncorrected." * bool(bounds["p"].notna().any())
    section.table("bounds", bounds.drop(columns="statement"), caption + tested)

    section.heading("Checks")
    ridge = scores.baseline.settings["estimator"] == "ridge"
    curves = controls.lambda_curves(scores) if ridge else None
    caption = (
        "look_ahead is how many seconds of the future a layer was measured to hear. shifted_rho is "
        "unique_rho of a time-shifted copy of equal width, which should be about zero. The speech "
        "scores leave out pauses and the 0.5 s after them. The lambda columns give the share of "
        "folds that chose an end of the grid; the top is a fair choice for a noisy listener."
    )
    section.table("checks", controls.checks(scores, curves), caption)
    if lacking := scores.by_listener["listener"][
        scores.by_listener["speech_rho_cv"].isna()
    ].nunique():
        section.text(
            f"{lacking} of {len(scores.listeners)} listeners have no speech-only score, since "
            "too little of what they heard is running speech."
        )
    for listener, lists in result.left_out().items():
        described = [f"{', '.join(names)} ({why})" for why, names in lists.items() if names]
        section.text(f"Channels left out for {listener}: {'; '.join(described)}.")
    if curves is not None and curves["lambda"][curves["lambda"] > 0].nunique() > 1:
        figure = drawings.lambda_curves(curves, [BASELINE, *scores.ranked()[:_CURVES]])
        section.figure(
            "lambdas", figure, "Each predictor alone: the mean over listeners and folds."
        )
        section.data("lambdas", curves)


def _provenance(section: Section, result: Comparison) -> None:
    fits, responses = result.scores.baseline, result.responses
    section.heading("Provenance")
    caption = "What each predictor is, its checkpoint with that file's SHA-256, and what fitted it."
    table = result.scores.predictors[["predictor", "definition", "versions"]]
    section.table("predictors", table, caption, "definitions")
    facts = {
        "responses (SHA-256)": responses.digest,
        "soundtracks (SHA-256)": responses.soundtracks,
        "protocol (SHA-256)": fits.protocol,
        "study": json.dumps(responses.settings, ensure_ascii=False),
        "trf": json.dumps(fits.settings),
        "statistics": result.settings.model_dump_json(),
    }
    table = pd.DataFrame({"item": list(facts), "value": list(facts.values())})
    section.table("protocol", table, "The data and the protocol, which all predictors share.")
    with open_soundtracks(paths.SOUNDTRACKS) as study:
        heard = Counter(
            clip.label
            for listener in responses.listeners
            for segment in listener.segments
            for clip in study.tracks[segment.soundtrack].clips
        )
    table = pd.DataFrame(sorted(heard.items()), columns=["stimulus", "presentations"])
    section.table(
        "stimuli", table, "The stimuli, and how often they were played over all listeners."
    )
