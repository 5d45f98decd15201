"""The pieces of the `trf` stage, which any worker can do. Each finished piece is a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.formats.fits import Kind, ListenerFit
from heschl.formats.pieces import Piece, open_piece, write_piece
from heschl.nets.device import choose_device
from heschl.trf.banded import BandedFit, join, penalties
from heschl.trf.batches import Batch, Term
from heschl.trf.estimators import estimator, stored
from heschl.trf.gram import Gram
from heschl.trf.ridge import Fit
from heschl.trf.shifts import Shifts
from heschl.trf.solve import ridge_weights

NULL_TRFS = 19  # an extreme beyond all of theirs has p = 0.05


@dataclass(frozen=True)
class Task:
    """Some terms for some listeners: on their own or, with `baseline`, also added to that."""

    path: Path
    batch: Batch
    terms: list[Term]
    baseline: Task | None = None  # its only term is the baseline, and it is already done
    shifts: Shifts | None = None
    refits: bool = False  # whether the shifts make up a null
    show: bool = True  # whether weights and TRFs are wanted

    @property
    def fitted(self) -> list[Term]:
        return [*(self.baseline.terms if self.baseline else []), *self.terms]

    @property
    def size(self) -> float:
        return self.batch.size(sum(term.width for term in self.fitted))

    def shown(self, term: Term) -> bool:
        """Whether the term has a TRF: each predictor, and the first shifts of the baseline."""
        return self.show and (term.shift is None or (not self.baseline and term.shift < NULL_TRFS))


def fit(task: Task) -> None:
    batch, terms = task.batch, task.terms
    boosting = batch.settings.estimator == "boosting"
    with batch.naming(), write_piece(task.path) as out:
        problem, columns = batch.problem(task.fitted, task.shifts)
        solver, own = estimator(batch.settings, problem), columns[-len(terms) :]
        kept = [task.shown(term) and (boosting or term.shift is None) for term in terms]

        single = [i for i, term in enumerate(terms) if term.shift is None or not task.baseline]
        keep = [m for m, i in enumerate(single) if kept[i]]
        alone = solver.alone([own[i] for i in single], keep) if single else []
        for i, fits in zip(single, alone, strict=True):
            _record(task, out, i, "alone", fits)
        del alone
        if task.baseline:
            with open_piece(task.baseline.path) as done:
                name = task.baseline.terms[0].name
                before = [_restored(done.fit(name, p.listener), problem.lags) for p in batch.plans]
            joint = solver.joint(columns[0], before, own, np.flatnonzero(kept).tolist())
            for i, together in enumerate(joint):
                _record(task, out, i, "joint", together)

        out.keep("least_share", problem.nesting.least_share)
        if not boosting and any(map(task.shown, terms)):
            gram, covariance = problem.whole.gram, problem.whole.covariance
            for n, sums in enumerate((gram.column, gram.edges, gram.signs, covariance)):
                out.keep(f"whole/{n}", sums.cpu().numpy())


def _restored(fit: ListenerFit, lags: NDArray) -> Fit:
    return Fit(fit.rho, fit.lambdas, np.empty(0), lags, fit.grid, fit.curves, fit.speech_rho)


def _record(task: Task, out: Piece, i: int, kind: Kind, fits: Sequence[Fit | BandedFit]) -> None:
    term = task.terms[i]
    for plan, own in zip(task.batch.plans, fits, strict=True):
        if term.shift is None:
            out.add_fit(term.name, plan.listener, kind, stored(own), own.weights)
        elif term.shift == 0 and kind == "joint":  # the control, which every predictor gets
            out.add_fit(term.name, plan.listener, "shifted", stored(own), own.weights)
        if term.shift is not None and task.refits:
            rho = own.unique_rho if isinstance(own, BandedFit) else own.rho
            out.add_null(term.name, plan.listener, term.shift, rho.mean(0))
    if task.batch.settings.estimator == "boosting" and task.shown(term):
        # Eelbrain's TRF is the mean over folds.
        out.keep(f"trf/{i}/{kind}", np.concatenate([own.weights.mean(0) for own in fits], -1))


def trfs(task: Task, relative: dict[str, float]) -> dict[tuple[int, Kind], NDArray]:
    """By number of the term, the TRFs to show, as (lags, features, all listeners' channels).

    Ridge fits all folds together, each group at its `relative` lambda. No score comes from these.
    """
    kinds: list[Kind] = ["alone", "joint"] if task.baseline else ["alone"]
    wanted = [(i, kind) for i, term in enumerate(task.terms) if task.shown(term) for kind in kinds]
    with open_piece(task.path) as done:
        if not wanted or task.batch.settings.estimator == "boosting":
            return {(i, kind): done.kept(f"trf/{i}/{kind}") for i, kind in wanted}
        *parts, covariance = (
            torch.as_tensor(done.kept(f"whole/{n}"), device=choose_device()) for n in range(4)
        )
    gram, result = Gram(*parts), {}
    ends = np.cumsum([term.width for term in task.fitted]).tolist()
    columns = [slice(end - term.width, end) for term, end in zip(task.fitted, ends, strict=True)]
    lambdas = np.array(
        [
            relative[term.name] * float(gram.diagonal()[own].mean())
            for term, own in zip(task.fitted, columns, strict=True)
        ]
    )
    for i, kind in wanted:
        n = i + bool(task.baseline)
        used: slice | list[int] = columns[n]
        penalty: float | NDArray = lambdas[n]
        if kind == "joint":
            used, penalty = (
                join(columns[0], columns[n]),
                penalties(lambdas[[0, n]], columns[0], columns[n]),
            )
        weights = ridge_weights(gram.select(used), penalty, covariance[:, used])
        result[i, kind] = weights.float().cpu().numpy()
    return result
