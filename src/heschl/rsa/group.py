"""The listeners' mean RDMs in one window, and how far the listeners agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.rsa.patches import Patches
from heschl.rsa.searchlight import Searchlight, pair_count


@dataclass(frozen=True)
class Listener:
    items: NDArray[np.bool_]  # those of which it has an epoch
    points: NDArray[np.bool_]  # those at which it has a signal
    # From a window's first frame and point numbers to (points, its own items, samples).
    # It must pickle, to reach another process.
    patterns: Callable[[int, NDArray[np.intp]], Tensor]


@dataclass(frozen=True)
class Mean:
    rdms: Tensor  # (patches, pairs), each centred
    masked: Tensor  # (patches,): some pair has no listener
    constant: Tensor  # (patches,): listeners who are left out because their patch is constant
    # Sums of squares, (patches,). The ratio noise / total is 1 - Cronbach's alpha.
    total: Tensor
    noise: Tensor  # NaN with one listener


class Group:
    def __init__(
        self, listeners: Sequence[Listener], patches: Patches, device: torch.device
    ) -> None:
        self._listeners, self._device = listeners, device
        items = len(listeners[0].items)
        first, second = np.triu_indices(items, 1)
        pairs = np.stack([each.items[first] & each.items[second] for each in listeners])
        self._pairs = torch.as_tensor(pairs, dtype=torch.float32, device=device)
        self._own, self._sum = torch.empty(2, len(patches), pair_count(items), device=device)
        self._lights: list[tuple[Searchlight | None, Tensor]] = []
        for listener in listeners:
            own = [patch[listener.points[patch]] for patch in patches]
            some = [patch for patch in own if len(patch)]
            # An empty patch borrows another's points, to keep its place, and is then left out.
            light = Searchlight([p if len(p) else some[0] for p in own], device) if some else None
            self._lights.append((light, torch.tensor([len(p) > 0 for p in own], device=device)))

    def mean(self, frame: int) -> Mean:
        """Average each pair over the listeners who have it. The next call overwrites the RDMs."""
        own, total = self._own, self._sum.zero_()
        used = own.new_zeros(len(own), len(self._listeners))
        squares, constant = own.new_zeros(len(own)), own.new_zeros(len(own), dtype=torch.int64)
        for i, (light, filled) in enumerate(self._lights):
            if light is None:
                continue
            listener, pairs = self._listeners[i], self._pairs[i]
            patterns = listener.patterns(frame, light.points).to(self._device)
            if not listener.items.all():  # the same for an absent item
                nearest = np.maximum(listener.items.cumsum() - 1, 0)
                patterns = patterns[:, torch.as_tensor(nearest)]
            flat = light.fill(patterns, own)
            constant += flat & filled
            used[:, i] = filled & ~flat
            own.index_fill_(0, (flat | ~filled).nonzero()[:, 0], 0)
            # Without its own mean, a listener's absence from a pair does not shift that pair.
            own.addr_(own @ pairs, pairs, alpha=-1 / float(pairs.sum()))
            if not listener.items.all():
                own *= pairs
            squares += torch.linalg.vector_norm(own, dim=1).square()
            total += own

        counts = torch.matmul(used, self._pairs, out=own)
        masked, freedom = counts.amin(1) == 0, used @ self._pairs.sum(1) - counts.shape[1]
        root = counts.clamp_(min=1).rsqrt_()
        # A one-way analysis of variance, with pairs as groups and listeners within them.
        within = squares - torch.linalg.vector_norm(total.mul_(root), dim=1).square()
        noise = within / freedom * torch.linalg.vector_norm(root, dim=1).square()
        rdms = total.mul_(root).sub_(total.mean(1, keepdim=True))
        spread = torch.linalg.vector_norm(rdms, dim=1).square()
        # Where all items are alike, what is left of their distances is rounding error.
        masked |= spread < 1e-12 * rdms.shape[1]
        return Mean(rdms, masked, constant, spread, noise.where(freedom > 0, torch.nan))
