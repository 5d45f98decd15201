"""Time nested ridge cross-validation against mTRFpy, MNE and himalaya, on simulated float32 arrays.

Each runs in its own process. Run ``python benchmarks/nested_ridge.py --help`` for the options.
"""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Annotated

import numpy as np
import psutil
import typer
from measure import apart
from scipy.signal import lfilter

from heschl.trf.lags import lag_samples

FS, TMIN, TMAX, FOLDS, CHANNELS = 100, -0.1, 1.0, 4, 157
WINDOW = {"fs": FS, "tmin": TMIN, "tmax": TMAX}
SEGMENTS = 8  # mTRFpy needs more segments than folds
FOLD_OF = np.arange(SEGMENTS) * FOLDS // SEGMENTS
INNER = FOLDS * (FOLDS - 1)  # training sets, for a peer that does not see that pairs coincide
TRAIN, TEST = slice(0, 4), slice(4, 6)  # the segments of one of them
Segments = list[np.ndarray]
Timing = tuple[float, str]  # seconds for the whole job, and how that was found
Run = Callable[[Segments, Segments], Timing]


@dataclass(frozen=True)
class Job:
    features: int
    minutes: float
    listeners: int
    lambdas: tuple[float, ...] = tuple(10.0 ** np.arange(-1, 9))
    baseline: int = 0  # of the features, for banded ridge, which tries every pair of lambdas
    device: str = "cpu"
    part: bool = False  # whether mTRFpy too is timed on a part

    @property
    def candidates(self) -> int:
        return len(self.lambdas) ** (2 if self.baseline else 1)

    def scaled(self, seconds: float) -> Timing:
        return (
            seconds * INNER * self.candidates,
            f"one of {INNER * self.candidates} inner fits, scaled",
        )

    def simulate(self) -> tuple[Segments, Segments]:
        """Autocorrelated features, and noisy responses that follow them after 100 ms."""
        rng, channels = np.random.default_rng(0), CHANNELS * self.listeners
        length = round(self.minutes * 60 * FS / SEGMENTS)
        white = rng.normal(size=(SEGMENTS, length, self.features))
        x = list(lfilter([1], [1, -0.8], white, 1).astype(np.float32))
        mixing = rng.standard_normal((self.features, channels), np.float32) / self.features**0.5
        noise = (rng.standard_normal((length, channels), np.float32) for _ in x)
        return x, [np.roll(s, 10, 0) @ (0.1 * mixing) + n for s, n in zip(x, noise, strict=True)]


def with_heschl(job: Job) -> Run:
    from heschl.trf import cross_validate, cross_validate_banded
    from heschl.trf.gram import ALL
    from heschl.trf.problem import Problem
    from heschl.trf.ridge import fit_ridge

    def once(x: Segments, y: Segments) -> tuple[float, float]:
        options, start = {**WINDOW, "device": job.device}, perf_counter()
        if job.baseline:
            groups = [s[:, : job.baseline] for s in x], [s[:, job.baseline :] for s in x]
            grids = {"baseline_lambdas": job.lambdas, "lambdas": job.lambdas, "optional": False}
            fits = [cross_validate_banded(*groups, y, FOLD_OF, **options, **grids, search="grid")]
        elif job.listeners == 1:
            fits = [cross_validate(x, y, FOLD_OF, **options, lambdas=job.lambdas)]
        else:  # as the stage does it: each listener gets their own lambdas
            each = list(zip(*(np.split(s, job.listeners, 1) for s in y), strict=True))
            problem = Problem(x, each, FOLD_OF, **options)
            (fits,) = fit_ridge(problem, [(ALL, np.array(job.lambdas))], keep=[0])
        return perf_counter() - start, np.mean([fit.rho for fit in fits])

    def run(x: Segments, y: Segments) -> Timing:
        times, rho = np.array([once(x, y) for _ in range(3)]).T
        return np.median(times), f"median of {np.round(times, 2)}, rho {rho[0]:.4f}"

    return run


def with_mtrf(job: Job) -> Run:
    """With preloading. mTRFpy multiplies lambda by the sampling rate."""
    from mtrf.model import TRF
    from mtrf.stats import nested_crossval

    bands = {"bands": [job.baseline, job.features - job.baseline]} if job.baseline else {}

    def first(count: int, x: Segments, y: Segments) -> tuple[float, float]:
        model = TRF(method="banded" if bands else "ridge")
        grid, start = [value / FS for value in job.lambdas[-count:]], perf_counter()
        rho, _ = nested_crossval(model, x, y, FS, TMIN, TMAX, grid, k=FOLDS, verbose=False, **bands)
        return perf_counter() - start, np.mean(rho)

    def run(x: Segments, y: Segments) -> Timing:
        if not job.part:
            seconds, rho = first(len(job.lambdas), x, y)
            return seconds, f"whole, rho {rho:.4f}"
        (one, _), (two, _) = first(1, x, y), first(2, x, y)
        more = (job.candidates - 1) / (3 if bands else 1)
        return one + more * (two - one), "scaled from one lambda and two"

    return run


def with_mne(job: Job) -> Run:
    from mne import set_log_level
    from mne.decoding import TimeDelayingRidge

    set_log_level("warning")

    def run(x: Segments, y: Segments) -> Timing:
        (features, tests), (responses, _) = (
            [np.stack(side[part], 1) for part in (TRAIN, TEST)] for side in (x, y)
        )
        start = perf_counter()
        TimeDelayingRidge(TMIN, TMAX, FS, 1e4).fit(features, responses).predict(tests)
        return job.scaled(perf_counter() - start)

    return run


def with_himalaya(job: Job) -> Run:
    """Its own searches multiply out a test-by-training matrix for each lambda, which is slower.

    A pair of lambdas is one lambda on rescaled features.
    """
    from himalaya.ridge import solve_ridge_svd

    def run(x: Segments, y: Segments) -> Timing:
        lags = np.array(lag_samples(**WINDOW))
        rows = (pad := np.abs(lags).max()) + np.arange(len(x[0]))[:, None] - lags
        lagged = [np.pad(s, ((pad, pad), (0, 0)))[rows].reshape(len(s), -1) for s in x[: TEST.stop]]
        train, test, target = map(np.concatenate, (lagged[TRAIN], lagged[TEST], y[TRAIN]))
        del lagged
        start = perf_counter()
        np.matmul(test, solve_ridge_svd(train, target, 1e4, warn=False))
        return job.scaled(perf_counter() - start)

    return run


def timed(tool: Callable[[Job], Run], job: Job) -> tuple[float, str, float]:
    """The timing, and the gigabytes that the libraries and the data took before it."""
    run, data = tool(job), job.simulate()
    idle = psutil.Process().memory_info().rss / 1e9
    return *run(*data), idle


def main(
    features: Annotated[list[int], typer.Option()] = [8, 32],  # noqa: B006
    listeners: Annotated[int, typer.Option(help="Who share the features.")] = 1,
    baseline: Annotated[int, typer.Option(help="More features, as a group of their own.")] = 0,
    minutes: float = 12,
    device: str = "cpu",
    peer: Annotated[list[str], typer.Option(help="Or none.")] = ["mTRFpy", "MNE", "himalaya"],  # noqa: B006
    part: Annotated[bool, typer.Option(help="Time mTRFpy on two lambdas, and scale.")] = False,
) -> None:
    tools = {"Heschl": with_heschl, "mTRFpy": with_mtrf, "himalaya": with_himalaya}
    tools |= {} if baseline else {"MNE": with_mne}
    for width in features:
        grid = {"lambdas": tuple(10.0 ** np.arange(3, 8))} if baseline else {}
        job = Job(
            width + baseline,
            minutes,
            listeners,
            baseline=baseline,
            device=device,
            part=part,
            **grid,
        )
        print(f"{width} features, {baseline} in the baseline, {listeners} listeners, {minutes} min")
        times = {}
        for name in (name for name in ("Heschl", *peer) if name in tools):
            (times[name], how, idle), peak = apart(timed, tools[name], job)
            print(
                f"  {name}: {times[name]:.2f} s ({how}), ratio {times[name] / times['Heschl']:.0f};"
                f" {peak:.2f} GB, of which {peak - idle:.2f} beyond libraries and data",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
