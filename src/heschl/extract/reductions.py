"""From a layer's hidden states, (frames, units), to a few columns. None sees a response."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from heschl.extract.settings import LayerSettings

_RESTARTS = 10


@dataclass(frozen=True)
class Reduction:
    columns: list[str]
    apply: Callable[[Tensor, Tensor], Tensor]  # of the states, and the (1, units) before them


class Sums:
    """Running moments of the states, so that they need not be kept."""

    def __init__(self, units: int) -> None:
        self.count = 0
        self.total = torch.zeros(units, dtype=torch.float64)
        self.products = torch.zeros(units, units, dtype=torch.float64)

    def add(self, hidden: Tensor) -> None:
        if not len(hidden):
            return
        # About their own mean, float32 is precise enough for a chunk's products. NumPy's
        # threads would compete for the cores with those that torch keeps waiting.
        centre = hidden.mean(0)
        centred = hidden - centre
        centre, rest = centre.double(), centred.sum(0).double()
        total = len(hidden) * centre + rest
        self.count += len(hidden)
        self.total += total
        self.products += centred.T @ centred
        self.products.addr_(centre, total).addr_(rest, centre)

    def merge(self, other: Sums) -> None:
        self.count += other.count
        self.total += other.total
        self.products += other.products

    def covariance(self) -> Tensor:
        return self.products / self.count - self.total.outer(self.total) / self.count**2


# What each reduction that is fitted takes the moments of.
FITTED: dict[str, Callable[[Tensor], Tensor]] = {"pca": lambda h: h, "kmeans": torch.abs}


def build(kind: str, units: int, sums: Sums | None, settings: LayerSettings) -> Reduction:
    count = min(settings.components, units)
    if kind == "magnitude_change":
        return _activity(torch.ones(units, 1), [""])
    if kind == "none":
        return Reduction([f"unit{i + 1}" for i in range(units)], lambda hidden, _: hidden)
    if kind == "random":
        basis = torch.randn(units, count, generator=torch.Generator().manual_seed(0))
        return _projection(basis / units**0.5, torch.zeros(units), "projection")
    assert sums is not None
    return _pca(sums, count) if kind == "pca" else _kmeans(sums, min(settings.clusters, units))


def _activity(weights: Tensor, groups: list[str]) -> Reduction:
    """Sums over units of the magnitude |h(t)|, and of the change max(0, |h(t)| - |h(t - 1)|)."""

    def apply(hidden: Tensor, previous: Tensor) -> Tensor:
        size = hidden.abs()
        rise = torch.cat([previous.abs(), size[:-1]])
        torch.sub(size, rise, out=rise).clamp_(min=0)
        return torch.cat([size @ weights, rise @ weights], dim=1)

    return Reduction([kind + g for kind in ("magnitude", "change") for g in groups], apply)


def _projection(basis: Tensor, mean: Tensor, name: str) -> Reduction:
    columns = [f"{name}{i + 1}" for i in range(basis.shape[1])]
    return Reduction(columns, lambda hidden, _: (hidden - mean) @ basis)


def _pca(sums: Sums, count: int) -> Reduction:
    basis = torch.linalg.eigh(sums.covariance())[1].flip(1)[:, :count]
    # An eigenvector's sign is arbitrary. Make its largest loading positive.
    basis = basis * basis.gather(0, basis.abs().argmax(0, keepdim=True)).sign()
    return _projection(basis.float(), (sums.total / sums.count).float(), "pc")


def _kmeans(sums: Sums, count: int) -> Reduction:
    """Cluster the units by the time courses of |h| / SD, and average within each cluster."""
    from scipy.cluster.vq import kmeans2  # slow to import

    variance = sums.covariance().diagonal()
    alive = variance > 1e-12 * sums.products.diagonal() / sums.count
    scale = torch.where(alive, variance.rsqrt(), 0)
    # Points with the same Gram matrix as those time courses lie at the same distances.
    values, vectors = torch.linalg.eigh(sums.products / sums.count * scale.outer(scale))
    points = (vectors * values.clamp(min=0).sqrt()).numpy()
    with warnings.catch_warnings(action="ignore"):  # about empty clusters, which we drop
        tries = [kmeans2(points, count, 30, minit="++", seed=seed) for seed in range(_RESTARTS)]
    _, labels = min(tries, key=lambda t: ((points - t[0][t[1]]) ** 2).sum())
    members = functional.one_hot(torch.from_numpy(labels).unique(return_inverse=True)[1]).float()
    return _activity(members / members.sum(0), [str(i + 1) for i in range(members.shape[1])])
