"""Equation 1 of Wingfield et al. (2017) in one window: D = constant + sum of beta * M + error.

Covariates are further terms. Least squares makes each beta a fixed weighting of D's pairs.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from torch import Tensor

from heschl.core.errors import InputError

MAX_INFLATION = 1e5  # of a beta's variance; beyond it, float32 RDMs decide nothing


class Design:
    def __init__(self, names: Sequence[str], models: NDArray, covariates: NDArray) -> None:
        """`models` is (names, pairs), and `covariates` is (any number, pairs)."""
        basis = orthonormal(covariates)
        centred = models - models.mean(1, keepdims=True, dtype=np.float64)
        own = centred - centred @ basis.T @ basis
        gram = own @ own.T
        self._squares = np.square(centred).sum(1)
        if (flat := self._squares < 1e-12 * models.shape[1]).any():
            name = names[int(flat.argmax())]
            raise InputError(f"all words are equally far apart in model {name!r}")
        scale = np.outer(*[self._squares**-0.5] * 2)
        values, vectors = np.linalg.eigh(gram * scale)
        self._inverse = vectors / np.maximum(values, 1e-14) @ vectors.T * scale
        if (inflation := self.inflation(np.eye(len(names)))).max() > MAX_INFLATION:
            raise InputError(
                f"model {names[int(inflation.argmax())]!r} is all but a sum of the other models "
                "and the covariates"
            )
        self.weights = torch.from_numpy(self._inverse @ own).float()  # (models, pairs)
        self.basis = torch.from_numpy(basis).float()  # (rank of the covariates, pairs)
        self.gram = torch.from_numpy(gram)

    def inflation(self, sums: NDArray) -> NDArray[np.float64]:
        """The variance inflation factor of each sum of betas, (sums, models).

        It is the sum's variance over what it would be if all RDMs were uncorrelated.
        """
        return np.einsum("fm,mn,fn->f", sums, self._inverse, sums) / (sums**2 @ (1 / self._squares))

    def fit(self, rdms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Fit centred RDMs, (patches, pairs).

        Return the betas, (patches, models), and the sums of squares, (patches,), that the
        covariates explain and that the models add.
        """
        betas = (rdms @ self.weights.to(rdms.device).T).double()
        nuisance = (rdms @ self.basis.to(rdms.device).T).double().square().sum(1)
        return betas, nuisance, (betas @ self.gram.to(rdms.device) * betas).sum(1)

    def without_covariates(self, rdms: Tensor) -> Tensor:
        basis = self.basis.to(rdms.device)
        return torch.addmm(rdms, rdms @ basis.T, basis, alpha=-1) if len(basis) else rdms


def orthonormal(rows: NDArray) -> NDArray[np.float64]:
    """Centred rows that span the same space as these and a constant do."""
    centred = rows - rows.mean(1, keepdims=True, dtype=np.float64)
    norms = np.linalg.norm(centred, axis=1)
    varies = norms > 1e-6 * np.linalg.norm(rows, axis=1)
    unit = centred[varies] / norms[varies, None]
    values, vectors = np.linalg.eigh(unit @ unit.T)
    kept = values > 1e-10
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ unit


def ranks(rdms: NDArray) -> NDArray[np.float32]:
    """Each row's ranks, centred and of unit length: their products are Spearman's rho."""
    result = np.empty(rdms.shape, np.float32)
    for row, rdm in zip(result, rdms, strict=True):
        centred = rankdata(rdm) - (len(rdm) + 1) / 2
        row[:] = centred / (np.linalg.norm(centred) or 1)
    return result
