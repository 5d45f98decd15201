"""The log likelihood of every tied state, in nats.

A decoder keeps only four Gaussians of each phone, floors them and subtracts each frame's best
score. That flattens all phones but the likely ones, so the mixtures are evaluated in full here.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.gmm.files import AcousticModel

REACH = 3  # frames on each side that the second differences take in


def observations(cepstra: NDArray) -> NDArray[np.float64]:
    """From (frames, cepstra) to (frames, 3, cepstra), with Sphinx's two differences."""
    padded = np.pad(cepstra.astype(float), ((REACH, REACH), (0, 0)), "edge")

    def at(shift: int) -> NDArray:
        return padded[REACH + shift :][: len(cepstra)]

    return np.stack([at(0), at(2) - at(-2), at(3) - at(-1) - at(1) + at(-3)], axis=1)


class Mixtures:
    def __init__(self, model: AcousticModel) -> None:
        precision = 1 / model.variances
        constant = (np.log(2 * np.pi * model.variances) + model.means**2 * precision).sum(-1)
        terms = [precision, -2 * model.means * precision, constant[..., None]]
        # A Gaussian's log density is linear in x squared, x and 1.
        self._densities = torch.from_numpy(-0.5 * np.concatenate(terms, -1)).mT
        self._weights = [
            torch.from_numpy(model.weights[:, :, (model.centre == p) & own].copy())
            for p in range(len(model.phones))
            # Silence and noises have no triphones.
            for own in [model.triphone == model.triphone[model.centre == p].any()]
        ]
        self.sizes = [weights.shape[2] for weights in self._weights]

    def __call__(self, observed: NDArray) -> list[Tensor]:
        """From (frames, 3, cepstra) to a (frames, tied states) for each centre phone."""
        x = torch.from_numpy(observed).transpose(0, 1)
        powers = torch.cat([x.square(), x, torch.ones_like(x[..., :1])], dim=-1)
        result = []
        for densities, weights in zip(self._densities, self._weights, strict=True):
            logs = (powers @ densities).float()  # (3, frames, Gaussians)
            best = logs.amax(-1, keepdim=True)
            # The floor is far below any weight, and keeps slow denormal numbers out.
            shares = logs.sub_(best).clamp_(min=-50).exp_()
            result.append((shares @ weights).log_().add_(best).sum(0))
        return result
