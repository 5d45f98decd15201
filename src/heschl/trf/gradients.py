"""Ridge systems too wide to factorise, solved by preconditioned conjugate gradients.

Products with G go through the Fourier transform over lags. The preconditioner is the nearest
block circulant matrix (Chan 1988), which that transform breaks into one small system a frequency.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from heschl.core.errors import InputError
from heschl.trf.gram import Gram

TOLERANCE = 1e-7  # of each channel's residual, against its right-hand side
_MOST_STEPS = 5000


def conjugate_gradients(
    gram: Gram, penalty: Tensor, rhs: Tensor, start: Tensor | None
) -> tuple[Tensor, int]:
    """Return (G + P)^-1 rhs and the number of steps. `start` solves a similar system."""

    def apply(vector: Tensor) -> Tensor:
        return gram.apply(vector).addcmul_(penalty[:, None], vector)

    norm = _dot(rhs, rhs).sqrt().clamp(min=1e-300)
    residual, weights = rhs / norm, torch.zeros_like(rhs)
    if start is not None:  # at the length that suits this system best
        image = apply(start)
        length = _ratio(_dot(start, residual), _dot(start, image))
        weights.addcmul_(start, length)
        residual.addcmul_(image, length, value=-1)
    precondition = _circulant_inverse(gram, penalty)
    direction, before = torch.zeros_like(rhs), torch.zeros_like(norm)
    for step in range(_MOST_STEPS):
        if _dot(residual, residual).max() <= TOLERANCE**2:
            return weights.mul_(norm), step
        search = precondition(residual)
        now = _dot(search, residual)
        direction = search.addcmul_(direction, _ratio(now, before))
        image = apply(direction)
        length, before = _ratio(now, _dot(direction, image)), now
        weights.addcmul_(direction, length)
        residual.addcmul_(image, length, value=-1)
    raise InputError(
        f"A fit of {gram.size} weights did not converge in {_MOST_STEPS} steps at a lambda of "
        f"{float((penalty / gram.diagonal().mean()).min()):.2g} times the Gram matrix's mean "
        "diagonal. Leave out lambdas that small."
    )


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """By channel, a lag at a time, so that no temporary leaves the CPU's cache."""
    return torch.stack([(one * other).sum(0) for one, other in zip(a, b, strict=True)]).sum(0)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return torch.where(bottom > 0, top / bottom, 0)


def _circulant_inverse(gram: Gram, penalty: Tensor) -> Callable[[Tensor], Tensor]:
    """In single precision, since it only steers the search."""
    n = gram.n_lags
    scale = (gram.diagonal() + penalty).clamp(min=1e-300).rsqrt()[:, None]
    taper = 1 - torch.arange(n, device=scale.device)[:, None, None] / n
    column = (gram.column * (scale * scale.T)).float().mul_(taper)
    spectra, inverses = torch.fft.rfft(column, dim=0), []
    for lower in spectra:
        system = (lower + lower.mH - column[0]).cdouble()
        ridge = penalty * scale[:, 0] ** 2
        # The edges are left out, so with a small penalty the rest need not be positive.
        for extra in (1e-6, 1e-4, 1e-2, 1, 2 * n * gram.n_features):
            factor, failed = torch.linalg.cholesky_ex(system + (ridge + extra).diag())
            if not failed:
                break
        inverses.append(torch.cholesky_inverse(factor.cfloat()))
    inverse = torch.stack(inverses)
    relative = (scale / scale.max()).float()

    def precondition(vector: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(vector.float().mul_(relative), dim=0).contiguous()
        result = torch.fft.irfft(inverse @ spectrum, n, dim=0).mul_(relative)
        return result.to(vector.dtype, memory_format=torch.contiguous_format)

    return precondition
