"""Maps in MNE's formats: source estimates, or evoked responses at the sensors."""

import re
from collections.abc import Iterator
from pathlib import Path

import mne
import numpy as np
from numpy.typing import NDArray

from heschl.rsa.results import Results


def write_maps(results: Results, folder: Path) -> None:
    brains, step = results.brains, results.settings.step
    folder.mkdir(exist_ok=True)
    if brains.space.kind == "sensors":
        info = mne.create_info(brains.names, 1 / step, brains.types)
        for channel, position in zip(info["chs"], brains.positions, strict=True):
            channel["loc"][:] = [*position, *np.eye(3).ravel()]
        info["dev_head_t"] = mne.transforms.Transform("meg", "head")  # they are in the head frame
        evoked = [
            mne.EvokedArray(values, info, comment=name, verbose="error").shift_time(start, False)
            for name, values, start in _maps(results)
        ]
        mne.write_evokeds(folder / "maps-ave.fif", evoked, verbose="error")
        return

    vertices, sides = brains.space.vertices[brains.mask], brains.space.hemispheres[brains.mask]
    surface = brains.space.kind == "surface"
    order = np.lexsort([vertices, sides * surface])
    groups = [np.sort(vertices[sides == side]) for side in (0, 1)] if surface else [vertices[order]]
    kind = mne.SourceEstimate if surface else mne.VolSourceEstimate
    for name, values, start in _maps(results):
        kind(values[order], groups, start, step).save(folder / name, ftype="stc", verbose="error")


def _maps(r: Results) -> Iterator[tuple[str, NDArray, float]]:
    """Yield a name, (points, times), and the first time, which is the brain's."""
    for k, f in np.ndindex(r.fits.shape[:2]):
        lag, middle = r.lag(k), r.lag(k) + float(r.times.mean())
        # The number keeps two features apart whose names differ only in what a file cannot hold.
        plain = re.sub(r"[^A-Za-z0-9_]", "_", r.features.names[f])[:40]
        name = f"{f + 1:02}_{plain}_{round(1000 * lag)}ms"
        fit = r.fits[k, f, :, None]
        yield f"{name}_fit", fit, middle
        yield f"{name}_thresholded", fit * r.significant[k, f, :, None], middle
        yield f"{name}_course", r.maps.courses[r.tested[k], :, f].T, lag + float(r.times[0])
