"""RDMs of when and how often the words were heard, which shape brain RDMs whatever the words."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.formats.epochs import Presentations
from heschl.rsa import permutations
from heschl.rsa.glm import orthonormal

# Seconds. Overlap acts at the first few, and drift at the rest, in a shape that is not known.
_KNOTS = 2.0 ** np.array([-2, -1, 0, 1, 2, 3, 4, 5, 6, 8, 10, 12])
_ROWS = 256  # presentations at a time
_SHUFFLES, _RELATED = 499, 0.02  # for the test of the order, and its level


def covariates(listeners: Sequence[Presentations], items: int) -> NDArray[np.float64]:
    """Return (covariates, pairs), each averaged over the listeners who have the pair.

    They span any piecewise linear function of the log time between two presentations, a step
    between runs, and the noise that is left after averaging more or fewer repeats.
    """
    first, second = np.triu_indices(items, 1)
    total, counts = np.zeros((len(_KNOTS) + 3, len(first))), np.zeros(len(first))
    for heard in listeners:
        repeats = np.bincount(heard.item, minlength=items)
        noise = np.divide(1, repeats, out=np.zeros(items), where=repeats > 0)
        both = noise[first] * noise[second]
        total[:-2] += _distances(heard, items)[:, first, second] * both
        total[-2] += (noise[first] + noise[second]) * (both > 0)
        total[-1] += np.sqrt(both)
        counts += both > 0
    return total / counts


def sequence(listeners: Sequence[Presentations], items: int) -> NDArray[np.intp]:
    """The items by when they were first heard, on average."""
    first = np.full((len(listeners), items), np.nan)
    for own, heard in zip(first, listeners, strict=True):
        np.fmin.at(own, heard.item, heard.clock)
    return np.argsort(np.nanmean(first, axis=0), kind="stable")


def follows_order(models: NDArray, rows: NDArray, items: int) -> bool:
    """Whether any model's RDM, (models, pairs), depends on distance in the `covariates`' rows.

    If so, as in an alphabetical list, covariates remove drift's mean effect, but it scatters
    the fits more than shuffled labels show.
    """
    basis = torch.from_numpy(orthonormal(rows[:-2])).float()
    if not len(basis):
        return False
    orders = np.vstack([np.arange(items), permutations.draw(items, _SHUFFLES, 0)])
    sums = permutations.permuted_sums(torch.from_numpy(models).float(), basis, orders)
    explained = sums.square().sum(2).T.numpy()[:, None, None]
    return bool(permutations.assess(explained[0], explained[1:]).p_family_wise.min() <= _RELATED)


def _distances(heard: Presentations, items: int) -> NDArray[np.float64]:
    """Sum over pairs of presentations: (a triangle at each knot, then same run; items, items)."""
    knots, cells = len(_KNOTS), items * items
    sums = np.zeros((knots + 1) * cells)
    for start in range(0, len(heard.item), _ROWS):
        rows = slice(start, start + _ROWS)
        cell = heard.item[rows, None] * items + heard.item
        seconds = np.maximum(np.abs(heard.clock[rows, None] - heard.clock), _KNOTS[0])
        place = np.interp(np.log(seconds), np.log(_KNOTS), np.arange(knots))
        below = np.minimum(place.astype(int), knots - 2)
        np.add.at(sums, (below * cells + cell).ravel(), (below + 1 - place).ravel())
        np.add.at(sums, ((below + 1) * cells + cell).ravel(), (place - below).ravel())
        np.add.at(sums, knots * cells + cell[heard.run[rows, None] == heard.run], 1.0)
    return sums.reshape(-1, items, items)
