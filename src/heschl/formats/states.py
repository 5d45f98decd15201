"""Machine states: what a recogniser held during the start of each item of the epochs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("states", 1)
FRAME_RATE = 100  # frame k stands for the 10 ms from k / FRAME_RATE after the item's onset


@dataclass(frozen=True)
class States:
    """Each array is (items, frames, columns)."""

    items: list[str]
    models: dict[str, NDArray[np.float32]]  # one for each phone, or else just one
    acoustics: NDArray[np.float32]  # the baseline's features, standardised
    facts: dict[str, Any]  # the settings, a `description`, and what was measured of the source


def write_states(path: Path, states: States, epochs: str) -> None:
    with FORMAT.create(path) as file:
        file.attrs.update(epochs=epochs, facts=json.dumps(states.facts))
        write_text(file, "items", states.items)
        write_text(file, "names", list(states.models))
        file["acoustics"] = states.acoustics
        for i, values in enumerate(states.models.values()):
            file[f"models/{i}"] = values


def read_states(path: Path, epochs: str) -> States:
    with FORMAT.open(path) as file:
        require_same(path, file.attrs["epochs"], epochs, "epochs")
        models = {name: file[f"models/{i}"][()] for i, name in enumerate(read_text(file, "names"))}
        facts = json.loads(file.attrs["facts"])
        return States(read_text(file, "items"), models, file["acoustics"][()], facts)
