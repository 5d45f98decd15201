"""A methods paragraph, from the settings that the results were made with."""

from typing import Any

from heschl.compare.comparison import Comparison
from heschl.compare.scores import Scores
from heschl.core.names import BASELINE, SENSORS
from heschl.formats.responses import Responses
from heschl.stats.listeners import FEWEST_LISTENERS, PERMUTATIONS

_KINDS = {"mag": "MEG", "grad": "MEG", "eeg": "EEG", "ecog": "ECoG", "seeg": "sEEG", "dbs": "DBS"}


def paragraph(result: Comparison) -> str:
    scores, responses = result.scores, result.responses
    parts = [_data(scores, responses), _describe_artefacts(result)]
    parts += [_predictors(scores), _fits(scores), test(scores)]
    parts += [_twins(result), _sources(result), _maps(result), _software(scores)]
    return " ".join(filter(None, parts))


def _counted(count: int | str, noun: str) -> str:
    return f"{count} {noun}" + "s" * (str(count) != "1")


def _span(values: list[Any]) -> str:
    return f"{min(values):g}" + f" to {max(values):g}" * (len(set(values)) > 1)


def _data(scores: Scores, responses: Responses) -> str:
    study, fits = responses.settings, scores.baseline
    kinds = sorted({_KINDS[kind] for each in responses.listeners for kind in each.sensors.types})
    minutes = [
        round(samples / responses.rate / 60, 1)
        for each in responses.listeners
        for samples in [
            sum((fits.folds(each.name, i) >= 0).sum() for i in range(len(each.segments)))
        ]
    ]
    filters = [
        f"{k}-passed at {study[k + 'pass']:g} Hz" for k in ("high", "low") if study[k + "pass"]
    ]
    filtered = f"{' and '.join(filters)} with a zero-phase FIR filter, and " * bool(filters)
    steps = ["Any projectors in the recordings were applied first."] * study["projectors"]
    steps += [f"EEG was re-referenced ({study['reference']})."] * bool(study["reference"])
    steps += [f"Triggers were delayed by {study['delay']} s."] * bool(study["delay"])
    steps += [f"Clock drift of {study['drift']} ppm was corrected."] * bool(study["drift"])
    if study.get("detrend") and not study["highpass"]:
        steps.append("An offset and a linear trend were removed from each continuous segment.")
    if study.get("carrier"):
        steps.append("The waveform in the pass band was fitted, and not its amplitude.")
    count = len(scores.listeners)
    text = (
        f"We analysed {'simulated ' * responses.simulated}{' and '.join(kinds)} of {count} "
        f"listener{'s' * (count > 1)} ({_span(list(map(len, fits.channels.values())))} channels, "
        f"{_span(minutes)} scored minutes each). Responses were {filtered}resampled to "
        f"{responses.rate:g} Hz on a grid anchored to the onsets of the stimuli."
    )
    return " ".join([text, *steps])


def _describe_artefacts(result: Comparison) -> str:
    threshold = result.responses.settings.get("artefact_threshold")
    if threshold is None:
        return ""
    criterion = f"saturation, or over {threshold:g} times a channel's typical peak amplitude"
    summaries = result.summarise_artefacts().values()
    if not summaries:
        return f"No gross artefact ({criterion}) was detected."
    count = sum(int(summary["count"]) for summary in summaries)
    seconds = sum(summary["seconds"] for summary in summaries)
    return (
        f"Before filtering, we masked {_counted(count, 'gross artefact')} ({criterion}) in "
        f"{_counted(len(summaries), 'listener')}, {seconds:.1f} s in total."
    )


def _predictors(scores: Scores) -> str:
    known, columns = scores.baseline.definition(BASELINE), scores.baseline.columns(BASELINE)
    baseline = f"{_counted(len(columns), 'feature')} that we supplied"
    if "bands" in known:
        parts = [f"{known['bands']} log gammatone bands from 20 to 5000 Hz"]
        parts += ["with their acoustic edges"] * known["edges"]
        if levels := [level for level in ("word", "phone") if f"{level}_onset" in columns]:
            parts.append(f"and {' and '.join(levels)} onsets")
        baseline = ", ".join(parts)
    text = f"The baseline was {baseline}."
    table = scores.predictors.drop(BASELINE)
    if len(table):
        networks = table.dropna(subset="network").groupby("network", sort=False)
        described = [
            f"{_counted(own['layer'].nunique(), 'layer')} of {network} "
            f"({', '.join(own['reduction'].unique())})"
            for network, own in networks
        ]
        names = ", ".join([*table.index[table["network"].isna()], *described])
        text += (
            f" It was compared with {_counted(len(table), 'predictor')} of "
            f"{_counted(_span(list(table['features'])), 'feature')}: {names}."
        )
    return f"{text} Every feature was standardised."


def _fits(scores: Scores) -> str:
    settings, lags = scores.baseline.settings, 1000 * scores.baseline.lags
    estimator = "Eelbrain's boosting with l2 error, stopped early in inner folds"
    together = ""
    if settings["estimator"] == "ridge":
        estimator = (
            f"ridge regression, with each listener's lambda chosen in inner folds from "
            f"{_counted(len(settings['lambdas']), 'value')} ({_span(settings['lambdas'])} times "
            "the mean diagonal of the Gram matrix)"
        )
        together = (
            " In that banded ridge the baseline kept its lambda, and the predictor's own was "
            "chosen in the inner folds, with leaving it out among the candidates."
        )
    text = (
        f"Temporal response functions with lags from {lags[0]:.0f} to {lags[-1]:.0f} ms were "
        f"estimated by {estimator}. Cross-validation had {settings['folds']} folds that followed "
        "the audio, so that no audio was both trained and tested on, and no sample within "
        f"{lags[-1] - lags[0]:.0f} ms of a held-out one was trained on. The score was Pearson's "
        "correlation between predicted and held-out responses, from each sound's onset to 1 s "
        "after its offset, averaged over folds, then channels, then listeners."
    )
    unique = (
        " A predictor's unique correlation was the score of baseline and predictor fitted "
        f"together, minus that of the baseline.{together}"
    )
    return text + unique * bool(scores.others)


def test(scores: Scores) -> str:
    count, shifts = len(scores.listeners), scores.baseline.settings["shifts"]
    if not scores.others:
        return ""
    if scores.null is not None and count < FEWEST_LISTENERS:
        return (
            f"Unique correlations were tested against {shifts} refits with the predictor shifted "
            "circularly, one-sided and corrected across predictors by the maximum standardised "
            "score. That test concerns these listeners, and not the population."
        )
    if count == 1:
        return "With one listener and no circular shifts, nothing was tested."
    flips = f"all {2**count}" if 2**count <= PERMUTATIONS else f"{PERMUTATIONS} random"
    least = f" With {count} listeners, p cannot fall below {0.5**count:g}."
    return (
        f"Unique correlations were tested across listeners with {flips} sign flips, one-sided and "
        "corrected across predictors by the maximum t. Intervals are Student's, at 95%."
    ) + least * (count < FEWEST_LISTENERS)


def _twins(result: Comparison) -> str:
    text = "Each network's unique correlations were contrasted with those of its untrained twin"
    tested = ", with seeds pooled, by sign flips as a family of their own"
    return f"{text}{tested * (len(result.scores.listeners) > 1)}." * bool(len(result.twins.means))


def _sources(result: Comparison) -> str:
    spaces = [
        f"{len(maps.points.names)} {maps.points.kind} sources of {maps.points.template}"
        for name, maps in result.maps.items()
        if name != SENSORS
    ]
    return bool(spaces) * (
        "The sensors' held-out predictions and responses were passed through each listener's "
        f"linear inverse and correlated at each source, and morphed to {' and '.join(spaces)}."
    )


def _maps(result: Comparison) -> str:
    count, settings = len(result.scores.listeners), result.settings
    if count < FEWEST_LISTENERS:
        return "Sensors were tested against the same shifts." * (result.scores.null is not None)
    method = {
        "cluster": "the mass of clusters of p < 0.05",
        "tfce": "threshold-free cluster enhancement",
    }[settings.maps]
    return f"Maps were tested by {method}, with {min(2**count, settings.permutations)} sign flips."


def _software(scores: Scores) -> str:
    return f"The software was {scores.predictors['versions'][BASELINE]}."
