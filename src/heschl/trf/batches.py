"""A study under one protocol, cut into batches of listeners who share their Gram matrices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from math import ceil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.parallel import on_cluster
from heschl.formats.features import FeatureSet, open_features
from heschl.formats.fits import FitWriter, write_fits
from heschl.formats.hdf5 import require_same
from heschl.formats.responses import open_responses
from heschl.formats.soundtracks import open_soundtracks
from heschl.nets.device import choose_device, task_size
from heschl.trf import memory
from heschl.trf.problem import Problem
from heschl.trf.protocol import Plan, Protocol
from heschl.trf.settings import TrfSettings
from heschl.trf.shifts import Shifts

# No size here depends on the machine, so that every machine does the same sums.
_BATCH_BYTES = 1.2e9  # for the listeners who are fitted together
_TOGETHER = 40  # features that share a pass over the responses, beside the baseline's


@dataclass(frozen=True)
class Term:
    """A predictor, or one of its numbered shifts."""

    source: str
    item: FeatureSet = field(repr=False)
    shift: int | None = None

    @property
    def name(self) -> str:
        return self.item.name

    @property
    def width(self) -> int:
        return len(self.item.columns)

    def shifted(self, count: int) -> list[Term]:
        return [replace(self, shift=n) for n in range(count)]


def grouped(terms: Sequence[Term]) -> list[list[Term]]:
    """Those that share a pass over the responses."""
    groups: list[list[Term]] = []
    room = 0
    for term in terms:
        if term.width > room:
            groups.append([])
            room = _TOGETHER
        groups[-1].append(term)
        room -= term.width
    return groups


@dataclass(frozen=True)
class Batch:
    """All that a worker needs, beside the project's files, to fit some listeners."""

    settings: TrfSettings
    rate: float
    gap: float
    soundtracks: str  # their digest
    plans: list[Plan]
    project_directory: Path = Path()

    def job(self, features: int) -> memory.Job:
        samples, channels = (
            sum(map(len, self.plans[0].blocks)),
            sum(len(p.columns) for p in self.plans),
        )
        lags = round(self.gap * self.rate) + 1
        return memory.Job(samples, channels, features, lags, self.settings.folds)

    def size(self, features: int) -> float:
        """The bytes by which to limit how many tasks run at once."""
        job = self.job(features)
        lagged = 8 * job.samples * job.weights * (self.settings.estimator == "boosting")
        return task_size(job.size + lagged)

    def problem(self, terms: Sequence[Term], shifts: Shifts | None) -> tuple[Problem, list[slice]]:
        """The terms side by side, and the columns of each."""
        first = self.plans[0]
        x = self._predictors(terms, shifts)
        with open_responses(self.project_directory / paths.RESPONSES) as responses:
            y = [[plan.take(responses, i) for i in plan.order] for plan in self.plans]
        problem = Problem(
            [x[n] for n in first.soundtracks],
            y,
            first.folds,
            halves=first.halves,
            speech=first.speech,
            fs=self.rate,
            tmin=self.settings.tmin,
            tmax=self.settings.tmax,
            gap=self.gap,
            device=choose_device(),
        )
        bounds = np.cumsum([0, *(term.width for term in terms)]).tolist()
        columns = [slice(*pair) for pair in pairwise(bounds)]
        for term, own in zip(terms, columns, strict=True):
            problem.unit(own, term.name if term.shift is None else f"{term.name}, once shifted,")
        return problem, columns

    def _predictors(self, terms: Sequence[Term], shifts: Shifts | None) -> dict[int, NDArray]:
        with ExitStack() as stack:
            files = {
                source: stack.enter_context(
                    open_features(
                        self.project_directory / paths.predictors(source), self.soundtracks
                    )
                )
                for source in {term.source for term in terms}
            }
            read = cache(lambda source, name, n: files[source].values(name, n))

            def values(term: Term, soundtrack: int) -> NDArray:
                own = partial(read, term.source, term.name)
                if shifts is None or term.shift is None:
                    return own(soundtrack)
                return shifts.apply(own, soundtrack, term.shift)

            heard = set(self.plans[0].soundtracks)
            return {n: np.hstack([values(term, n) for term in terms]) for n in heard}

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Say whose data the solver refused."""
        try:
            yield
        except InputError as error:
            raise InputError(f"Listener {self.plans[0].listener}: {error}") from None


class Study:
    def __init__(self, settings: TrfSettings) -> None:
        with (
            open_soundtracks(paths.SOUNDTRACKS) as sounds,
            open_responses(paths.RESPONSES) as heard,
        ):
            require_same(paths.RESPONSES, heard.soundtracks, sounds.digest, "soundtracks")
            self.protocol = Protocol(settings, heard, sounds)
            self._tracks, self._soundtracks, self._responses = (
                sounds.tracks,
                sounds.digest,
                heard.digest,
            )
        self.settings, self.n_lags = settings, len(self.protocol.lags)

    def predictors(self, source: str) -> list[Term]:
        with open_features(path := paths.predictors(source), self._soundtracks) as file:
            for item in (items := file.sets):
                require_same(path, item.rate, self.protocol.rate, "settings")
        return [Term(source, item) for item in items]

    @cached_property
    def shifts(self) -> Shifts:
        count = max(1, self.settings.shifts)
        return Shifts(self._tracks, self.protocol.rate, self.n_lags, count, self.protocol.matches)

    @contextmanager
    def create(self, path: Path, partner: Term) -> Iterator[FitWriter]:
        """Start a file of fits, in whose joint fits the columns of `partner` come first."""
        protocol = self.protocol
        stamp = (protocol.digest, self._responses, self.settings.model_dump())
        with write_fits(path, *stamp, np.array(protocol.lags) / protocol.rate) as out:
            out.set_partner_columns(partner.item.columns)
            for plan in protocol.plans:
                folds = plan.folds
                as_recorded = [folds[i] for i in np.argsort(plan.order)]
                out.add_listener(plan.listener, plan.channels, plan.flat, as_recorded)
            yield out

    def batches(self, features: int, name: str) -> list[Batch]:
        """For passes of so many features. `name` is what to blame if they cannot fit."""
        designs, result = defaultdict(list), []
        for plan in self.protocol.plans:
            designs[plan.design].append(plan)
        batch = partial(
            Batch, self.settings, self.protocol.rate, self.protocol.gap, self._soundtracks
        )
        for plans in designs.values():
            job = batch([max(plans, key=lambda plan: len(plan.columns))]).job(features)
            most = 1 if memory.is_wide(job.weights) else max(1, _BATCH_BYTES // job.for_channels)
            parts = np.array_split(np.arange(len(plans)), ceil(len(plans) / most))
            result += [batch([plans[i] for i in part]) for part in parts]
        for each in [] if on_cluster() else result:  # there, each worker checks its own memory
            memory.require(each.job(features), name)
        return result
