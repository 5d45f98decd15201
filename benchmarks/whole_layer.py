"""Time nested ridge on a whole layer: an LSTM's states while it hears noise bursts.

The network has random weights and the responses are simulated.
"""

from time import perf_counter

import numpy as np
import torch
import typer
from measure import apart
from nested_ridge import CHANNELS, FOLDS, FS, WINDOW
from scipy.signal import lfilter

from heschl.trf import cross_validate


@torch.no_grad()
def simulate(units: int, minutes: float) -> tuple[np.ndarray, np.ndarray]:
    """States are smooth and strongly correlated, which is what makes their systems hard."""
    rng, length = np.random.default_rng(0), round(minutes * 60 * FS)
    torch.manual_seed(0)
    network, mixing = torch.nn.LSTM(64, units), rng.normal(size=(16, 64)) / 2
    sound = lfilter([0.4], [1, -0.9], rng.normal(size=(length, 16)), 0) @ mixing
    pieces = torch.as_tensor(sound, dtype=torch.float32).split(3000)
    x = torch.cat([network(piece)[0] for piece in pieces]).numpy()
    x = (x - x.mean(0)) / x.std(0)
    sources = np.roll(x @ rng.normal(size=(units, 10)), 10, 0)
    signal = sources @ rng.normal(size=(10, CHANNELS))
    noise = lfilter([0.6], [1, -0.8], rng.normal(size=signal.shape), 0)
    return x, (0.1 * signal / signal.std() + noise).astype(np.float32)


def fit(units: int, minutes: float, device: str) -> str:
    x, y = simulate(units, minutes)
    folds, start = np.arange(len(x)) * FOLDS // len(x), perf_counter()
    found = cross_validate([x], [y], [folds], **WINDOW, gap=1.1, device=device)
    minutes = (perf_counter() - start) / 60
    relative, tried = found.lambdas / found.grid[5], np.isfinite(found.curves).sum(1)
    return (
        f"{found.weights[0, ..., 0].size} weights: {minutes:.1f} min for {FOLDS} outer folds, rho "
        f"{found.rho.mean():.4f}, relative lambdas {relative}, of the largest {tried}"
    )


def main(units: int = 512, minutes: float = 20, device: str = "cpu") -> None:
    line, peak = apart(fit, units, minutes, device)
    print(f"{line}, {peak:.1f} GB")


if __name__ == "__main__":
    typer.run(main)
