"""Time searchlight RDMs against mne-rsa, rsatoolbox and a NumPy loop, at the paper's size.

The data are simulated. Run ``python benchmarks/searchlight.py --help`` for the options.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Annotated

import numpy as np
import torch
import typer
from scipy.ndimage import gaussian_filter

from heschl.rsa import searchlight_rdms
from heschl.rsa.patches import in_space

WORDS, WINDOW, STEP = 400, 60, 10  # at 1000 Hz
# 1,274 vertices, 4 mm apart, which puts 71 into the mean patch of 20 mm.
PATCHES = in_space(0.004 * np.array(list(np.ndindex(26, 49))), 0.02)


def numpy_loop(data: np.ndarray, patches: list[np.ndarray]) -> np.ndarray:
    upper = np.triu_indices(WORDS, 1)
    patterns = (data[:, patch].reshape(WORDS, -1) for patch in patches)
    return np.array([1 - np.corrcoef(x, dtype=np.float32)[upper] for x in patterns])


def with_mne_rsa(data: np.ndarray, patches: list[np.ndarray]) -> np.ndarray:
    import mne
    import mne_rsa

    mne.set_log_level("error")
    light = mne_rsa.searchlight(data.shape, spatial_radius=patches)
    return np.array(list(mne_rsa.rdm_array(data, light)))


def with_rsatoolbox(data: np.ndarray, patches: list[np.ndarray]) -> np.ndarray:
    from rsatoolbox.util.searchlight import get_searchlight_RDMs

    columns = [(patch[:, None] * WINDOW + np.arange(WINDOW)).ravel() for patch in patches]
    centres, labels = np.arange(len(patches)), np.arange(WORDS)
    return get_searchlight_RDMs(data.reshape(WORDS, -1), centres, columns, labels).dissimilarities


def compare(
    part: Annotated[int, typer.Option(min=2, max=1000, help="RDMs that each peer makes.")] = 200,
    windows: Annotated[int, typer.Option(min=1, help="That Heschl makes; 22 fill 270 ms.")] = 22,
    smooth: Annotated[bool, typer.Option(help="Blur the noise by 12 mm and 15 ms.")] = False,
    device: str = "cpu",
) -> None:
    rng = np.random.default_rng(0)
    data = rng.standard_normal((WORDS, len(PATCHES), WINDOW + STEP * (windows - 1)), np.float32)
    if smooth:
        data = gaussian_filter(data.reshape(WORDS, 26, 49, -1), (0, 3, 3, 15)).reshape(data.shape)
    sample = np.linspace(0, len(PATCHES) - 1, part).round().astype(int)
    sizes = [np.mean([len(PATCHES[p]) for p in own]) for own in (range(len(PATCHES)), sample)]
    count = len(PATCHES) * windows
    print(f"{count} RDMs of {sizes[0]:.0f} vertices, {torch.get_num_threads()} threads")

    start = perf_counter()
    # All RDMs would take 9 GB, so they are asked for two windows at a time, ending with the first.
    for first in range(0, windows * STEP, 2 * STEP)[::-1]:
        piece = data[:, :, first : first + WINDOW + STEP]
        expected = searchlight_rdms(piece, PATCHES, WINDOW, STEP, device)[sample, 0]
    ours = (perf_counter() - start) / count
    print(f"Heschl: {1000 * ours:.2f} ms an RDM, timed on all")

    window, patches = np.ascontiguousarray(data[:, :, :WINDOW]), [PATCHES[p] for p in sample]
    peers: dict[str, Callable] = {
        "float32 np.corrcoef loop": numpy_loop,
        "mne-rsa": with_mne_rsa,
        "rsatoolbox": with_rsatoolbox,
    }
    for name, peer in peers.items():
        peer(window, patches[:2])  # its imports are not timed
        start = perf_counter()
        rdms = peer(window, patches)
        theirs = (perf_counter() - start) / part
        print(
            f"{name}: {1000 * theirs:.1f} ms an RDM, timed on {part} of {sizes[1]:.0f} vertices; "
            f"ratio {theirs / ours:.1f}; largest difference {np.abs(rdms - expected).max():.1e}"
        )


if __name__ == "__main__":
    typer.run(compare)
