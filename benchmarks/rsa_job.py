"""Run the `rsa` stage at the paper's size, from files to figures, and print its time and memory.

The epochs and machine states are simulated noise. They take 3 GB in a temporary folder.
"""

from contextlib import chdir, suppress
from multiprocessing import get_context
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated

import numpy as np
import psutil
import typer
from scipy.sparse import csr_array, eye_array
from scipy.spatial import KDTree

from heschl.core import paths
from heschl.core.files import write_json
from heschl.core.params import Params
from heschl.formats import epochs, spaces
from heschl.formats.responses import Sensors
from heschl.formats.states import States, write_states
from heschl.phonetics.features import ENGLISH, PhoneTable
from heschl.rsa.patches import on_surface

CHANNELS, RATE, FRAMES, TIED_STATES = 306, 1000, 27, 128


def sheet(rows: int) -> spaces.Points:
    """A flat cortex. With 49 rows it has 1,274 vertices, and about 70 within 20 mm of each."""
    positions = 0.0038 * np.array(list(np.ndindex(1, rows, 26)))
    edges = KDTree(positions).query_pairs(0.006, output_type="ndarray")
    numbers = np.arange(len(positions))
    names = [f"lh{i}" for i in numbers]
    return spaces.Points("surface", "sheet", names, positions, edges, numbers, 0 * numbers, {})


def write_inputs(listeners: int, words: int, points: spaces.Points, tmax: float) -> None:
    rng, items = np.random.default_rng(0), [f"word{i}" for i in range(words)]
    names, channels = [f"{i:03}" for i in range(listeners)], [f"MEG{i}" for i in range(CHANNELS)]
    sensors = Sensors(channels, ["mag"] * CHANNELS, np.zeros((CHANNELS, 3)))
    header = epochs.Header(RATE, 0, tmax, True, "", 0)
    with epochs.write_epochs(paths.epochs("job"), header, items) as out:
        for name in names:
            item = np.concatenate([rng.permutation(words) for _ in range(2)])
            run, clock = np.arange(len(item)) // 200, 2.0 * np.arange(len(item))
            heard = epochs.Presentations(item, run, clock, run, clock)
            data = 1e-13 * rng.standard_normal((round(tmax * RATE), words, CHANNELS), np.float32)
            out.add(epochs.Listener(name, sensors, np.full(CHANNELS, 1e-13), heard, 0), data)
        digest = out.digest
    copyfile(ENGLISH, paths.phone_table("job"))
    shape = words, FRAMES, TIED_STATES
    models = {phone: rng.standard_normal(shape, np.float32) for phone in PhoneTable().rows}
    facts = {"by_phone": True, "duration": FRAMES / 100, "description": "simulated states"}
    write_states(paths.states("job"), States(items, models, models["AA"], facts), digest)
    count = len(points.names)
    kernels, same = rng.normal(size=(listeners, count, 1, CHANNELS)), csr_array(eye_array(count))
    inverses = [spaces.Inverse(channels, kernel, same) for kernel in kernels]
    spaces.write_space(paths.space("sheet"), points, zip(names, inverses, strict=True))


def stage() -> None:
    from heschl.rsa.stage import run

    run(Params(), "job", "rsa_sources")


def measure() -> tuple[float, int]:
    """The seconds and the largest resident bytes, sampled every 20 ms, of a process of its own."""
    child, start, peak = get_context("spawn").Process(target=stage), perf_counter(), 0
    child.start()
    watched = psutil.Process(child.pid)
    while child.is_alive():
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, watched.memory_info().rss)
        child.join(0.02)
    if child.exitcode:
        raise typer.Exit(1)
    return perf_counter() - start, peak


def main(
    listeners: Annotated[int, typer.Option(min=1)] = 16,
    permutations: Annotated[int, typer.Option(min=19)] = 1000,
    words: Annotated[int, typer.Option(min=20)] = 400,
    rows: Annotated[int, typer.Option(min=1, help="Of 26 vertices each.")] = 49,
    sweep: Annotated[bool, typer.Option(help="Add the default lags; 5 GB of files.")] = False,
) -> None:
    points = sheet(rows)
    patches = on_surface(points.positions, points.edges, points.vertices >= 0, 0.02)
    job = {"states": {}, "space": "sheet", "permutations": permutations}
    job |= {} if sweep else {"sweep": []}
    with TemporaryDirectory() as folder, chdir(folder):
        write_json(Path("params.yaml"), {"rsa_sources": {"job": job}})
        write_inputs(listeners, words, points, 0.57 if sweep else 0.37)
        seconds, peak = measure()
    print(
        f"{listeners} simulated listeners, {words} words, {len(patches)} patches of "
        f"{np.mean([len(patch) for patch in patches]):.0f} vertices, {permutations} permutations: "
        f"{seconds:.0f} s, peak memory {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    typer.run(main)
