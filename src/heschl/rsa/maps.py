"""The searchlight's fits and their null. Brain RDMs are made, used and dropped by window."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import orth

from heschl.core.parallel import Workers
from heschl.nets.device import choose_device
from heschl.rsa.glm import Design, ranks
from heschl.rsa.group import Group, Listener
from heschl.rsa.patches import Patches, neighbourhoods
from heschl.rsa.permutations import permuted_sums
from heschl.rsa.searchlight import pair_count

_BUFFER = 2**25  # distances in one buffer of RDMs, of which there are three


@dataclass(frozen=True)
class Analysis:
    designs: Sequence[Design]  # one for each window of the models
    features: NDArray[np.float64]  # (features, models): chi of equation 2
    step: int  # frames from one window to the next
    lags: Sequence[int]  # frames by which the brain's window follows the models'
    tested: Sequence[int]  # those lags that get a null
    orders: NDArray[np.intp]  # (permutations, items)
    spearman: bool  # the one model's RDMs are `ranks`, and the fit is a partial correlation


@dataclass(frozen=True)
class Maps:
    """The last axis is the points, and every value at a masked point is NaN."""

    courses: NDArray[np.float32]  # (lags, windows, features, points)
    betas: NDArray[np.float32]  # (lags, models, points), the mean over windows
    null: NDArray[np.float32]  # (permutations, tested lags, features, points), likewise
    # (lags, points): shares of the mean RDMs' variance
    by_covariates: NDArray[np.float32]
    by_models: NDArray[np.float32]  # beyond the covariates
    ceiling: NDArray[np.float32]  # not due to differences between listeners
    masked: NDArray[np.bool_]
    constant: NDArray[np.int64]  # how often a patch was left out, over listeners and windows

    @property
    def fits(self) -> NDArray[np.float32]:
        """(lags, features, points): equation 2, averaged over the epoch."""
        return self.courses.mean(1)


def _chunks(patches: Patches, items: int) -> Patches:
    """They do not depend on the number of workers, so neither does any result."""
    return neighbourhoods(patches, max(1, _BUFFER // pair_count(items)))


def memory(patches: Patches, items: int, values: int) -> int:
    """Bytes for one chunk's RDMs, and for its patterns of `values` numbers a point."""
    chunks = _chunks(patches, items)
    points = max(len(np.unique(np.concatenate([patches[p] for p in own]))) for own in chunks)
    return 4 * (5 * len(chunks[0]) * pair_count(items) + 3 * points * items * values)


def fit_maps(
    listeners: Sequence[Listener], patches: Patches, analysis: Analysis, pool: Workers, values: int
) -> Maps:
    """Fit chunks of neighbouring patches. A pattern has `values` numbers for each point."""
    chunks = _chunks(patches, items := analysis.orders.shape[1])
    tasks = [(listeners, analysis, [patches[p] for p in chunk]) for chunk in chunks]
    found = list(pool.map(fit_chunk, tasks, "Searchlight", memory(patches, items, values)))
    order = np.argsort(np.concatenate(chunks))
    names = [field.name for field in fields(Maps)]
    return Maps(*(np.concatenate([getattr(m, n) for m in found], -1)[..., order] for n in names))


def fit_chunk(listeners: Sequence[Listener], a: Analysis, patches: Patches) -> Maps:
    """The arguments and the result can be pickled, and chunks share no state."""
    device = choose_device()
    lags, windows, points = len(a.lags), len(a.designs), len(patches)
    chi = torch.as_tensor(a.features, device=device)
    # Features are not independent (an obstruent is no sonorant), so permute a basis of them.
    basis = torch.as_tensor(orth(a.features.T), device=device)
    uses: dict[int, list[tuple[int, int]]] = {}
    for k, w in np.ndindex(lags, windows):
        uses.setdefault(w * a.step + a.lags[k], []).append((k, w))

    courses = np.zeros((lags, windows, len(chi), points), np.float32)
    betas = np.zeros((lags, chi.shape[1], points), np.float32)
    squares = np.zeros((5, lags, points))
    masked, constant = np.zeros(points, bool), np.zeros(points, np.int64)
    group = Group(listeners, patches, device)
    permuted = torch.zeros(len(a.tested), points, len(a.orders), len(basis.T), device=device)
    for frame in sorted(uses):
        mean = group.mean(frame)
        masked |= mean.masked.cpu().numpy()
        constant += mean.constant.cpu().numpy()
        rdms, total = mean.rdms, mean.total
        if a.spearman:
            rdms.copy_(torch.from_numpy(ranks(rdms.cpu().numpy())))
            total = torch.ones_like(total)
        for k, w in uses[frame]:
            design = a.designs[w]
            beta, nuisance, added = design.fit(rdms)
            scale = torch.ones_like(nuisance)
            if a.spearman:  # from a slope to a correlation
                scale = (float(design.gram) / (total - nuisance)).sqrt()
            beta *= scale[:, None]
            courses[k, w] = (chi @ beta.T).cpu().numpy()
            betas[k] += beta.T.cpu().numpy() / windows
            sums = torch.stack([nuisance, added, total, mean.noise, mean.total])
            squares[:, k] += sums.cpu().numpy()
            if a.lags[k] in a.tested:
                # Freedman and Lane: what the covariates explain belongs to the labels as they
                # are, so only the rest is permuted.
                weights = basis.T.float() @ design.weights.to(device)
                sums = permuted_sums(design.without_covariates(rdms), weights, a.orders)
                permuted[a.tested.index(a.lags[k])] += sums * scale.float()[:, None, None]
    null = (permuted @ (chi @ basis).T.float() / windows).permute(2, 0, 3, 1).cpu().numpy()

    for values in (courses, betas, null, squares):
        values[..., masked] = np.nan
    by_covariates, by_models = (squares[:2] / squares[2]).astype(np.float32)
    ceiling = (1 - squares[3] / squares[4]).astype(np.float32)
    return Maps(courses, betas, null, by_covariates, by_models, ceiling, masked, constant)
