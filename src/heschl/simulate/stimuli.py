"""What the simulated listeners hear: a folder of sounds, each once, in runs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heschl.core.audio import SUFFIXES, Sound, read_sound
from heschl.core.errors import InputError
from heschl.core.tables import Row, read_table

MARGIN = 5.0  # seconds of silence at each end of a run
_RUN = 240  # seconds, after which a new run starts
_GAP = (0.15, 0.45)


@dataclass(frozen=True)
class Stimulus:
    path: Path
    name: str  # relative to the folder
    sound: Sound
    word: str  # "" unless the sound is one labelled word
    phones: list[tuple[str, float]]  # IPA symbol, and its start in seconds


Run = list[tuple[float, Stimulus]]  # onsets


def read_stimuli(folder: Path) -> list[Stimulus]:
    """Every sound below `folder`, with what `labels.csv` there says of it."""
    files = {
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("[!.]*", recurse_symlinks=True)
        if path.suffix.casefold() in SUFFIXES
    }
    if not files:
        raise InputError(
            f"simulate.stimuli is {folder}, which holds no sound file. Choose another."
        )
    table = folder / "labels.csv"
    rows = read_table(table, ["audio", "word"]) if table.exists() else []
    for row in rows:
        if row["audio"] not in files:
            raise InputError(f"{row.where}: {row['audio']!r} is not in {folder}. Correct the name.")
    labels = {row["audio"]: (row["word"], _phones(row)) for row in rows}
    return [
        Stimulus(path, name, read_sound(path, "simulate.stimuli"), *labels.get(name, ("", [])))
        for name, path in sorted(files.items())
    ]


def _phones(row: Row) -> list[tuple[str, float]]:
    try:
        return [(p, float(t)) for p, t in (item.split(":") for item in row["phones"].split())]
    except ValueError:
        raise InputError(
            f"{row.where}: phones is {row['phones']!r}. Write them as in 'b:0 i:0.08 t:0.21'."
        ) from None


def schedule(stimuli: list[Stimulus], rng: np.random.Generator) -> list[Run]:
    """One random order and timing, which all listeners share."""
    runs: list[Run] = [[]]
    clock = MARGIN
    for i in rng.permutation(len(stimuli)):
        if clock > _RUN:
            runs.append([])
            clock = MARGIN
        runs[-1].append((round(clock, 3), stimuli[i]))
        clock += stimuli[i].sound.duration + rng.uniform(*_GAP)
    return runs


def duration(run: Run) -> float:
    onset, last = run[-1]
    return onset + last.sound.duration + MARGIN
