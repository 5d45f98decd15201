"""How often is `unique_rho` significant when it should not be, and when it should?

Small simulated studies go through Heschl's own folds, banded ridge and tests. Run
``python benchmarks/calibration.py --help`` for the options.
"""

from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.signal import fftconvolve, lfilter
from scipy.stats import binomtest

from heschl.formats.soundtracks import LEAD, Clip, Soundtrack
from heschl.stats.listeners import sign_flip_test
from heschl.stats.shifts import shift_test
from heschl.trf.estimators import Ridge
from heschl.trf.folds import assign_blocks
from heschl.trf.problem import Problem
from heschl.trf.settings import TrfSettings
from heschl.trf.shifts import Shifts

RATE, SECONDS, LISTENERS, CHANNELS, CANDIDATES = 25, 120, 12, 8, 4
SETTINGS = TrfSettings(tmin=0, tmax=0.4)
LAGS, WIDTH = 11, 2  # of the window, and the columns of the baseline and of each candidate
SNR_DB = -10.0  # gives two minutes the power of a longer study; a test without power is no test
TOKENS, TOKEN_SECONDS = 10, 1.2  # each is heard ten times
NULLS = ("linear", "nonlinear", "tokens")
EFFECTS = (0.025, 0.05, 0.1, 0.2)  # power of the planted response against the acoustic one


def smooth(rng: np.random.Generator, *shape: int) -> NDArray:
    """Autocorrelated noise of unit variance."""
    return lfilter([0.6], [1, -0.8], rng.normal(size=shape), 0)


def stimulus(rng: np.random.Generator, null: str) -> tuple[Soundtrack, NDArray, NDArray]:
    """The soundtrack, and the acoustics and the candidates while it plays."""
    if null != "tokens":
        track = Soundtrack((Clip("story", "story", LEAD, SECONDS),), ())
        samples = SECONDS * RATE
        return track, smooth(rng, samples, WIDTH), smooth(rng, samples, CANDIDATES * WIDTH)
    order = rng.permutation(np.arange(round(SECONDS / TOKEN_SECONDS)) % TOKENS)
    clips = (
        Clip(str(n), str(n), LEAD + i * TOKEN_SECONDS, TOKEN_SECONDS) for i, n in enumerate(order)
    )
    # Every token has its own sound, and its own code that has nothing to do with that sound.
    length = round(TOKEN_SECONDS * RATE)
    sounds, codes = (smooth(rng, TOKENS * length, n * WIDTH) for n in (1, CANDIDATES))
    rows = (order[:, None] * length + np.arange(length)).ravel()
    return Soundtrack(tuple(clips), ()), sounds[rows], codes[rows]


def respond(rng: np.random.Generator, drive: NDArray, listeners: int) -> NDArray:
    """(listeners, time, channels) of unit variance. Listeners have nearly the same TRF."""
    common = smooth(rng, LAGS, drive.shape[1])
    responses = []
    for _ in range(listeners):
        kernel = (common + 0.3 * smooth(rng, *common.shape)) * np.hanning(LAGS)[:, None]
        source = fftconvolve(drive, kernel, axes=0)[: len(drive)].sum(1)
        response = np.outer(source, rng.normal(size=CHANNELS))
        responses.append(response / response.std())
    return np.array(responses)


def study(
    seed: int, null: str, effect: float = 0, snr_db: float = SNR_DB, shifts: int = 0
) -> NDArray:
    """Each candidate's corrected p. With `shifts` there is one listener, and the shift test."""
    rng = np.random.default_rng([seed, NULLS.index(null)])
    listeners = 1 if shifts else LISTENERS
    track, *playing = stimulus(rng, null)
    margins = round(LEAD * RATE), track.length(RATE) - round((LEAD + SECONDS) * RATE)
    acoustics, codes = (np.pad(values, (margins, (0, 0))) for values in playing)
    # A rectifier leaves a quarter of the response beyond any linear model of the acoustics.
    signal = respond(rng, acoustics if null == "linear" else np.maximum(acoustics, 0), listeners)
    signal += effect**0.5 * respond(rng, codes[:, :WIDTH], listeners)
    noise = [smooth(rng, len(acoustics), CHANNELS) for _ in range(listeners)]
    responses = 10 ** (snr_db / 20) * signal + noise

    moved = Shifts([track], RATE, LAGS, shifts)
    x = np.hstack([acoustics, codes, *(moved.apply(lambda _: codes, 0, n) for n in range(shifts))])
    problem = Problem(
        [x],
        responses[:, None],
        assign_blocks([track], RATE, SETTINGS.folds),
        fs=RATE,
        tmin=SETTINGS.tmin,
        tmax=SETTINGS.tmax,
        gap=(LAGS - 1) / RATE,
    )
    base, *others = (slice(n, n + WIDTH) for n in range(0, x.shape[1], WIDTH))
    ridge = Ridge(SETTINGS, problem)
    joint = ridge.joint(base, ridge.alone([base], keep=[])[0], others, keep=[])
    unique = np.array([[fit.unique_rho.mean() for fit in fits] for fits in joint])
    if shifts:
        observed, *rest = unique.reshape(-1, CANDIDATES)
        return shift_test(observed, rest).p
    return sign_flip_test(unique.T).p


def report(name: str, hits: list[bool]) -> None:
    low, high = binomtest(sum(hits), len(hits)).proportion_ci()
    print(
        f"{name}: {sum(hits)} of {len(hits)}, {np.mean(hits):.1%} ({low:.1%} to {high:.1%})",
        flush=True,
    )


def main(
    studies: Annotated[int, typer.Option(min=1, help="For each null.")] = 200,
    power: Annotated[int, typer.Option(min=0, help="Studies for each planted effect.")] = 50,
    snr_db: float = SNR_DB,
    shifts: Annotated[int, typer.Option(min=0, help="Test one listener against these.")] = 0,
) -> None:
    print("Simulated studies with a corrected p of at most 0.05, and exact 95% intervals")
    for null in NULLS:
        p = [study(seed, null, 0, snr_db, shifts).min() for seed in range(studies)]
        report(f"null {null}, any candidate", [bool(value <= 0.05) for value in p])
    for effect in EFFECTS if power else ():
        p = [study(seed, "linear", effect, snr_db, shifts)[0] for seed in range(power)]
        report(f"planted effect {effect:.1%}", [bool(value <= 0.05) for value in p])


if __name__ == "__main__":
    typer.run(main)
