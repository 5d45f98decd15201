"""The TRFs that are shown and tested across listeners."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from heschl.core.parallel import Workers
from heschl.formats.fits import FitWriter
from heschl.trf import tasks
from heschl.trf.protocol import Plan

_NEARLY_BEST = 0.02  # share of the best score that the displayed TRF's lambda may give up


def common_lambda(relative: list[float], curve: NDArray) -> float:
    """One for all listeners: their own differ so much that the noisiest would dominate a mean."""
    # On either plateau all score about alike. Far down the weights ring, and far up they blur.
    best = np.nanmax(curve)
    near = np.array(relative)[curve >= best - _NEARLY_BEST * abs(best)]
    return float(near[np.abs(np.log(near + 1e-300)).argmin()])


def write_trfs(
    done: list[tasks.Task],
    relative: dict[str, float],
    plans: list[Plan],
    pool: Workers,
    out: FitWriter,
) -> None:
    """Each listener's own and, for the shifted baseline, the means over listeners."""
    listeners = Counter(name for plan in plans for name in plan.channels)
    number = {name: i for i, name in enumerate(listeners)}
    sums: dict[int, NDArray] = {}
    size = max(task.size for task in done)
    found = pool.map(tasks.trfs, [(task, relative) for task in done], "Fitting TRFs to show", size)
    for task, trfs in zip(done, found, strict=True):
        cuts = np.cumsum([len(plan.channels) for plan in task.batch.plans])[:-1]
        for (i, kind), together in trfs.items():
            term = task.terms[i]
            for plan, trf in zip(task.batch.plans, np.split(together, cuts, 2), strict=True):
                if term.shift is None:
                    out.add_trf(term.name, plan.listener, kind, trf)
                else:
                    total = sums.setdefault(term.shift, np.zeros((*trf.shape[:2], len(number))))
                    total[..., [number[name] for name in plan.channels]] += trf
    if sums:
        means = np.array([sums[shift] for shift in sorted(sums)]) / list(listeners.values())
        out.add_null_trfs(done[0].terms[0].name, list(listeners), means)
