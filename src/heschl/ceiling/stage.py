"""Estimate each listener's noise ceiling from their own repeats, or else from other listeners."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from heschl.ceiling.pool import Pool, repeat_agreement
from heschl.core import paths
from heschl.core.console import progress
from heschl.core.params import Params
from heschl.formats.ceilings import Ceiling, write_ceilings
from heschl.formats.hdf5 import require_same
from heschl.formats.positions import audio_positions
from heschl.formats.responses import Listener, Responses, open_responses
from heschl.formats.soundtracks import open_soundtracks

_LEAST_SECONDS = 20  # of responses that have another hearing; less gives only noise
_COMPARABLE = ("mag", "grad", "eeg")  # an implanted contact's name says nothing about its place
_STATEMENTS = {
    "repeats": "From the agreement between this listener's hearings of the same audio.",
    "listeners": "From the agreement with other listeners who heard the same audio, sensor by "
    "sensor. Only its mean over listeners is a ceiling: each one's value is pulled towards the "
    "group's, leaves out what is particular to them, and is noisy where responses are weak.",
    "none": f"There is no noise ceiling: less than {_LEAST_SECONDS} s of this listener's audio was "
    "heard twice, or by another listener with the same sensors.",
}


def run(params: Params) -> None:
    with open_soundtracks(paths.SOUNDTRACKS) as study, open_responses(paths.RESPONSES) as responses:
        require_same(paths.RESPONSES, responses.soundtracks, study.digest, "soundtracks")
        # Only identical sounds are repeats: a copy at another gain evokes another response.
        ceilings = _estimate(responses, audio_positions(study.tracks, responses.rate))
        write_ceilings(paths.CEILINGS, responses.digest, ceilings)


def _estimate(responses: Responses, positions: list[NDArray]) -> dict[str, Ceiling]:
    least, result = _LEAST_SECONDS * responses.rate, {}
    for listener in progress(responses.listeners, "Comparing repeats"):
        where = np.concatenate([positions[s.soundtrack][s.valid] for s in listener.segments])
        counts = np.bincount(where[where >= 0])
        if counts[counts > 1].sum() >= least:
            where, names, values = _load(responses, listener, positions)
            agreement = repeat_agreement(where, values)
            result[listener.name] = _describe("repeats", names, *agreement, len(where), least)
    lacking = [listener for listener in responses.listeners if listener.name not in result]
    if not lacking:
        return result

    every = dict.fromkeys(name for each in responses.listeners for name in each.sensors.names)
    number = {name: i for i, name in enumerate(every)}
    pool = Pool(max(int(line.max()) for line in positions) + 1, len(number))
    for listener in responses.listeners:
        where, names, values = _load(responses, listener, positions, _COMPARABLE)
        pool.add(where, [number[name] for name in names], values)
    for listener in progress(lacking, "Comparing listeners"):
        where, names, values = _load(responses, listener, positions, _COMPARABLE)
        agreement = pool.agreement(where, [number[name] for name in names], values)
        result[listener.name] = _describe("listeners", names, *agreement, len(where), least)
    return result


def _load(
    responses: Responses,
    listener: Listener,
    positions: list[NDArray],
    types: tuple[str, ...] | None = None,
) -> tuple[NDArray, list[str], NDArray]:
    """The scored rows' positions, the live channels, and their standardised (rows, channels)."""
    where, parts = [], []
    for i, segment in enumerate(listener.segments):
        rows = segment.valid & (positions[segment.soundtrack] >= 0)
        where.append(positions[segment.soundtrack][rows])
        parts.append(responses.data(listener.name, i)[rows])
    values, sensors = np.concatenate(parts), listener.sensors
    values -= values.mean(0, dtype=float).astype(values.dtype)
    spread = np.sqrt(np.einsum("ij,ij->j", values, values, dtype=float) / len(values))
    live = (spread > 0) & ~np.isin(sensors.names, listener.flat)
    live &= np.isin(sensors.types, sensors.types if types is None else types)
    values = values if live.all() else values.compress(live, 1)
    values /= spread[live].astype(values.dtype)
    return np.concatenate(where), list(compress(sensors.names, live)), values


def _describe(
    method: str, names: list[str], rho: NDArray, rows: NDArray, scored: int, least: float
) -> Ceiling:
    enough = rows >= least
    method, coverage = (method, rows[enough].mean() / scored) if enough.any() else ("none", 0.0)
    return Ceiling(
        method, _STATEMENTS[method], coverage, list(compress(names, enough)), rho[enough]
    )
