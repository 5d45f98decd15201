"""Fit every predictor of one source to every listener: alone, with the baseline, and shifted."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.core import code, paths
from heschl.core.console import say
from heschl.core.names import BASELINE
from heschl.core.parallel import Workers, workers
from heschl.core.params import Params
from heschl.formats.fits import FitWriter
from heschl.formats.pieces import is_whole, open_piece
from heschl.trf import tasks
from heschl.trf.batches import Study, Term, grouped
from heschl.trf.display import common_lambda, write_trfs
from heschl.trf.memory import is_wide
from heschl.trf.settings import TrfSettings
from heschl.trf.tasks import Task

_NARROW = 256  # weights; a baseline this small, such as an envelope, is cheap to refit


def run(params: Params, source: str) -> None:
    study = Study(params.section("trf", TrfSettings))
    (baseline,), own = study.predictors(BASELINE), study.predictors(source)
    for plan in study.protocol.plans * (source == BASELINE):
        if plan.flat:
            say(f"Listener {plan.listener}: left out flat channels {', '.join(plan.flat)}.")
    with study.create(paths.fits(source), baseline) as out:
        if not own:  # the demo's truth, in another study
            return
        for term in own:
            partner = None if source == BASELINE else BASELINE
            out.describe(term.name, term.item.columns, term.item.definition, partner)
        folder = _scratch(study, source)
        first, rest = _plan(study, baseline, own, folder)
        with workers() as pool:
            for some, what in ((first, "the baseline"), (rest, source)):
                _fit(some, what, pool)
            kept = [task for task in first + rest if task.show]
            relative = _gather(study, first + rest, out)
            write_trfs(kept, relative, study.protocol.plans, pool, out)
        for term in own * bool(relative):
            out.set_trf_lambda(term.name, relative[term.name])
    shutil.rmtree(folder)


def _scratch(study: Study, source: str) -> Path:
    """Where finished pieces wait. Those of other settings, data or code are deleted."""
    key = [study.protocol.digest, code.compute_digest(__name__), torch.__version__]
    for name in (BASELINE, source):
        with paths.predictors(name).open("rb") as file:
            key.append(hashlib.file_digest(file, "sha256").hexdigest())
    folder = paths.SCRATCH / f"trf.{source}.{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"
    for old in set(paths.SCRATCH.glob(f"trf.{source}.*")) - {folder}:
        shutil.rmtree(old)
    return folder


def _refits(study: Study, term: Term, weights: int) -> int:
    """How many circular shifts make up the term's null."""
    settings, baseline = study.settings, term.name == BASELINE
    cheap = settings.estimator == "ridge" and weights <= _NARROW
    wanted = len(study.protocol.plans) == 1 and not is_wide(weights)
    wanted |= settings.null_for == "all" or (
        baseline and (cheap or settings.null_for == "baseline")
    )
    return settings.shifts * wanted


def _plan(
    study: Study, baseline: Term, own: list[Term], folder: Path
) -> tuple[list[Task], list[Task]]:
    """The baseline's tasks, and those that come after them."""
    joint = own != [baseline]
    refits = {
        t.name: _refits(study, t, study.n_lags * (t.width + joint * baseline.width)) for t in own
    }
    if any(refits.values()):
        say(f"Refitting {study.settings.shifts} circular shifts for a null (trf.shifts).")
    groups = [
        group
        for null in (False, True)
        for group in grouped(
            [
                each
                for term in own
                if bool(refits[term.name]) == null
                for each in [term] * joint + term.shifted(max(refits[term.name], joint))
            ]
        )
    ]
    widths = [joint * baseline.width + sum(term.width for term in group) for group in groups]
    widest = max(own, key=lambda term: term.width).name + " with the baseline" * joint
    first, rest = [], []
    for b, batch in enumerate(study.batches(max([baseline.width, *widths]), widest)):
        first.append(Task(folder / f"{b}.h5", batch, [baseline], show=not joint))
        partner = first[-1] if joint else None
        rest += [
            Task(
                folder / f"{b}-{g}.h5",
                batch,
                terms,
                partner,
                study.shifts,
                refits[terms[0].name] > 0,
            )
            for g, terms in enumerate(groups)
        ]
    return first, rest


def _fit(every: list[Task], what: str, pool: Workers) -> None:
    waiting = [(task,) for task in every if not is_whole(task.path)]
    if len(waiting) < len(every):
        say(f"Resuming {what}: {len(every) - len(waiting)} of {len(every)} pieces are done.")
    size = max((task.size for task in every), default=0)
    list(pool.map(tasks.fit, waiting, f"Fitting {what}", size))


def _gather(study: Study, done: list[Task], out: FitWriter) -> dict[str, float]:
    """Copy the pieces' fits, and return each predictor's relative lambda for the shown TRFs."""
    curves: dict[str, list[NDArray]] = defaultdict(list)
    least = 1.0
    for task in done:
        with open_piece(task.path) as piece:
            if task.show:
                piece.copy_to(out)
            least = min(least, float(piece.kept("least_share")))
            for name in (term.name for term in task.terms if term.shift is None):
                curves[name] += [
                    piece.fit(name, p.listener).curves.mean(0) for p in task.batch.plans
                ]
    if least < 0.5:
        say(f"Guard gaps leave {least:.0%} of a training set. More folds would keep more.")
    if study.settings.estimator != "ridge":
        return {}
    return {
        name: common_lambda(study.settings.lambdas, np.mean(c, 0)) for name, c in curves.items()
    }
