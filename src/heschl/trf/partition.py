"""Fit two predictors alone and together, so that their variance can be partitioned."""

import numpy as np

from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.core.names import SECTIONS
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.formats.fits import JointFit, ListenerFit
from heschl.trf.batches import Batch, Study, Term
from heschl.trf.estimators import estimator, stored
from heschl.trf.settings import PartitionSettings, TrfSettings


def run(params: Params, name: str) -> None:
    pair = params.section(key := f"partitions.{name}", PartitionSettings)
    study = Study(params.section("trf", TrfSettings))
    sources = [source for section in SECTIONS for source in params.names(section)]
    known = {term.name: term for source in sources for term in study.predictors(source)}
    for side, value in pair.model_dump().items():
        if value not in known:
            raise InputError(
                f"{params.path}: {key}.{side} is {value!r}, which is no predictor. "
                f"{suggest(value, known)}"
            )
    first, second = terms = known[pair.first], known[pair.second]
    batches = study.batches(width := first.width + second.width, key)
    size = max(batch.size(width) for batch in batches)
    with study.create(paths.partition(name), first) as out, workers() as pool:
        for term, partner in ((first, None), (second, first.name)):
            out.describe(term.name, term.item.columns, term.item.definition, partner)
        found = pool.map(_fit, [(batch, terms) for batch in batches], f"Partitioning {name}", size)
        for batch, fits in zip(batches, found, strict=True):
            for plan, (one, other, both) in zip(batch.plans, fits, strict=True):
                out.add_fit(first.name, plan.listener, "alone", one, np.empty(0))
                out.add_fit(second.name, plan.listener, "alone", other, np.empty(0))
                out.add_fit(second.name, plan.listener, "joint", both, np.empty(0))


def _fit(batch: Batch, terms: tuple[Term, Term]) -> list[list[ListenerFit | JointFit]]:
    with batch.naming():
        problem, columns = batch.problem(terms, None)
        solver = estimator(batch.settings, problem)
        alone = solver.alone(columns, keep=[])
        # Which of the two is named first must not change the result.
        (joint,) = solver.joint(columns[0], alone[0], columns[1:], keep=[], symmetric=True)
    return [list(map(stored, fits)) for fits in zip(*alone, joint, strict=True)]
