"""Fit a source's dynamic model RDMs to the listeners' searchlight RDMs, and test the fits."""

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.console import say
from heschl.core.errors import InputError
from heschl.core.files import atomic, write_json
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.formats.epochs import Epochs, open_epochs
from heschl.formats.sections import write_frame, write_section
from heschl.formats.states import FRAME_RATE, read_states
from heschl.phonetics.features import PhoneTable
from heschl.rsa import export, models, permutations, presentation, section, tables
from heschl.rsa.brains import Brains, on_sensors, on_sources
from heschl.rsa.maps import Analysis, fit_maps, memory
from heschl.rsa.results import Results
from heschl.rsa.searchlight import pair_count
from heschl.rsa.second_order import spearman_matrix, structure
from heschl.rsa.settings import KINDS, RsaSettings, SourceRsaSettings
from heschl.rsa.summary import headline, warnings

MAX_BYTES = 16e9
_STAMP = {"format": "heschl.rsa", "version": 1}
_COVARIATES = 17  # at most


def run(params: Params, name: str, kind: str = "rsa") -> None:
    settings = params.section(key := f"{kind}.{name}", KINDS[kind])
    with open_epochs(paths.epochs(name)) as epochs:
        results = _analyse(name, key, settings, epochs)
    _write(results)
    found = results.significant.any((0, 2))
    say(f"{name}: {found.sum()} of {found.size} maps have a significant point.")
    for warning in warnings(results):
        say(warning)


def _write(results: Results) -> None:
    name, simulated = results.name, results.header.simulated
    with (
        atomic(paths.rsa_maps(name)) as folder,
        write_section(paths.rsa_section(name), f"Searchlight RSA: {name}", simulated) as out,
    ):
        section.write(out, results)
        for title, table in tables.by_point(results).items():
            write_frame(folder / f"{title}.csv", table, simulated)
        export.write_maps(results, folder)
        write_json(folder / "format.json", _STAMP)
    write_json(paths.METRICS / "rsa" / f"{name}.json", headline(results))


def _frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def _analyse(name: str, key: str, settings: RsaSettings, epochs: Epochs) -> Results:
    states, header = read_states(paths.states(name), epochs.digest), epochs.header
    duration, items = states.facts["duration"], len(epochs.items)
    settings.require_within(key, duration, header.tmin, header.tmax)
    features = models.features_of(states, PhoneTable(paths.phone_table(name)))
    step = _frames(settings.step)
    spans = models.windows(_frames(duration), _frames(settings.window), step)
    tested = sorted({_frames(lag) for lag in settings.lags})
    lags = sorted({*tested, *map(_frames, settings.sweep)})
    if isinstance(settings, SourceRsaSettings):
        brains = on_sources(epochs, settings, key)
    else:
        brains = on_sensors(epochs, settings, key)
    _require_room(key, settings, brains, features, len(spans), len(lags), len(tested))

    heard = [listener.heard for listener in epochs.listeners]
    order = presentation.covariates(heard, items)
    fixed = order if "presentation" in settings.covariates else order[:0]
    designs, similarity = [], []
    typical = np.zeros((len(features.models), pair_count(items)), np.float32)
    acoustics = "acoustics" in settings.covariates
    for design, ranked in models.designs(states, features.models, spans, fixed, acoustics):
        designs.append(design)
        similarity.append(spearman_matrix(ranked))
        typical += ranked
    facts = states.facts
    del states

    ordered = presentation.follows_order(typical, order, items)
    shifted = settings.relabel == "shift" or (settings.relabel == "auto" and ordered)
    if shifted:
        sequence = presentation.sequence(heard, items)
        orders = permutations.shifts(sequence, settings.permutations, settings.seed)
    else:
        orders = permutations.draw(items, settings.permutations, settings.seed)
    if settings.alpha * (len(orders) + 1) < 1:
        raise InputError(
            f"{key}.alpha is {settings.alpha:g}, which the {len(orders)} shifts of {items} items "
            "cannot reach. Raise it."
        )
    analysis = Analysis(designs, features.chi, step, lags, tested, orders, not facts["by_phone"])
    with workers() as pool:
        maps = fit_maps(brains.listeners, brains.patches, analysis, pool, brains.values)
    if maps.masked.all():
        raise InputError(
            f"{key}: every patch is constant, or lacks some pair of words in all listeners. "
            "Check the recordings, or widen radius_mm."
        )
    rows = [lags.index(lag) for lag in tested]
    centres: NDArray = np.array([(span.start + span.stop) / 2 for span in spans]) / FRAME_RATE
    return Results(
        name=name,
        settings=settings,
        facts=facts,
        header=header,
        items=items,
        dropped=sum(listener.dropped for listener in epochs.listeners),
        ordered=ordered,
        shifted=shifted,
        brains=brains,
        features=features,
        times=centres,
        lags=np.array(lags) / FRAME_RATE,
        tested=rows,
        maps=maps,
        test=permutations.assess(maps.fits[rows], maps.null),
        model_inflation=np.array([d.inflation(np.eye(len(features.models))) for d in designs]),
        feature_inflation=np.array([d.inflation(features.chi) for d in designs]),
        structure=structure(np.array(similarity), features.chi > 0) if facts["by_phone"] else None,
    )


def _require_room(
    key: str,
    settings: RsaSettings,
    brains: Brains,
    features: models.Features,
    windows: int,
    lags: int,
    tested: int,
) -> None:
    items, points = len(brains.listeners[0].items), len(brains.patches)
    designs = (windows + 12) * (len(features.models) + _COVARIATES) * pair_count(items)
    maps = (3 * settings.permutations * tested + lags * windows) * len(features.names) * points
    needed = 4 * (designs + maps) + memory(brains.patches, items, brains.values)
    if needed > MAX_BYTES:
        raise InputError(
            f"{key} needs about {needed / 1e9:.0f} GB for {items} items, {points} points and "
            f"{settings.permutations} permutations at {tested} lags, and the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Lower one of them, or name regions."
        )
