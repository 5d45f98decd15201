"""Time every stage through `dvc repro`, on a simulated study of a real one's size.

`words`: 18 listeners, 157 sensors at 1000 Hz, 20 min of 1,000 words, each with their own timing.
`story`: 27 listeners, 208 sensors at 100 Hz, 2 hours of running speech that all of them share.
Each needs up to 45 GB in the folder, which must be new. The model and settings are the demo's.
"""

import re
import subprocess
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import Annotated

import mne
import mne_bids
import numpy as np
import soundfile
import typer
from measure import children, command
from ruamel.yaml import YAML
from scipy.signal import fftconvolve

from heschl.core.files import write_json, write_table
from heschl.demo.unpack import unpack
from heschl.simulate.head import sensor_array

Heard = list[tuple[float, str]]  # onsets and files


class Kind(StrEnum):
    words = "words"
    story = "story"


def write_stimuli(root: Path, kind: Kind) -> dict[str, tuple[np.ndarray, int]]:
    unpack(speech := root.with_name("speech"))
    words = [soundfile.read(path) for path in sorted(speech.glob("train/*.wav"))]
    rng, rate = np.random.default_rng(0), words[0][1]
    sounds = {f"word{i}.wav": words[n] for i, n in enumerate(rng.permutation(len(words))[:1000])}
    if kind == "story":
        sounds = {}
        for story in range(24):
            pauses = (rng.random(900) < 0.1) * rng.uniform(0.3, 0.8, 900)
            said = [np.pad(words[rng.integers(len(words))][0], (0, int(p * rate))) for p in pauses]
            sounds[f"story{story}.wav"] = np.concatenate(said)[: 300 * rate], rate
    (root / "stimuli").mkdir(parents=True)
    for name, sound in sounds.items():
        soundfile.write(root / "stimuli" / name, *sound)
    return sounds


def write_run(path: mne_bids.BIDSPath, info: mne.Info, heard: Heard, sounds: dict) -> None:
    """White noise, and a response to the envelope."""
    rng, rate = np.random.default_rng([int(path.subject), int(path.run)]), int(info["sfreq"])
    seconds = heard[-1][0] + len(sounds[heard[-1][1]][0]) / sounds[heard[-1][1]][1] + 3
    drive = np.zeros(round(seconds * rate))
    for onset, name in heard:
        samples, own = sounds[name]
        envelope = np.bincount(np.arange(len(samples)) * rate // own, samples**2) ** 0.3
        drive[round(onset * rate) :][: len(envelope)] += envelope
    lags = np.arange(rate // 2) / rate
    source = fftconvolve(drive, np.sin(40 * lags) * np.exp(-(((lags - 0.1) / 0.06) ** 2)))
    source = (source[: len(drive)] / source.std() * (0.5 / rate) ** 0.5).astype(np.float32)
    data = rng.standard_normal((len(info.ch_names), len(drive)), np.float32)
    data += np.outer(np.cos(np.arange(len(data), dtype=np.float32) / 9), source)
    path.mkdir()
    mne.io.RawArray(data * 1e-13, info, verbose="error").save(path.fpath, verbose="error")
    rows = [{"onset": onset, "duration": "n/a", "stim_file": name} for onset, name in heard]
    write_table(path.copy().update(suffix="events", extension=".tsv").fpath, rows)


def write_study(root: Path, kind: Kind, listeners: int) -> None:
    sounds = write_stimuli(root, kind)
    channels, rate, runs = (157, 1000, 2) if kind == "words" else (208, 100, 4)
    info = sensor_array("ctf275", rate)
    info = mne.pick_info(info, np.linspace(0, len(info.ch_names) - 1, channels).astype(int))
    for listener in range(1, listeners + 1):
        rng = np.random.default_rng(listener)
        for run, names in enumerate(np.array_split(list(sounds), runs), 1):
            lengths = np.array([len(sounds[name][0]) / sounds[name][1] for name in names])
            gap = 1.2 - lengths.mean() if kind == "words" else 6
            steps = lengths + gap * rng.uniform(0.7, 1.3, len(names))
            heard = list(zip((3 + steps.cumsum() - steps).round(3), map(str, names), strict=True))
            path = mne_bids.BIDSPath(f"{listener:02}", task="listen", run=f"{run:02}", root=root)
            write_run(
                path.update(datatype="meg", suffix="meg", extension=".fif"), info, heard, sounds
            )
    write_json(root / "dataset_description.json", {"GeneratedBy": [{"Name": "heschl simulate"}]})


def repro(folder: Path) -> None:
    """A stage's time runs until the next starts, so it includes DVC's hashing and copying."""
    seconds: Counter[str] = Counter()
    line = [sys.executable, "-u", "-m", "dvc", "repro"]
    with children() as usage, subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE) as dvc:
        stage, start = "(DVC's start)", perf_counter()
        for text in dvc.stdout or []:
            if found := re.match(rb"Running stage '(.+)'", text):
                seconds[stage], stage, start = (
                    perf_counter() - start,
                    found[1].decode(),
                    perf_counter(),
                )
                print(f"{list(seconds.values())[-1]:7.1f} s  {list(seconds)[-1]}", flush=True)
    if dvc.returncode:
        raise SystemExit(f"Stage {stage} failed.")
    print(f"{perf_counter() - start:7.1f} s  {stage}")
    print(f"{usage.seconds:7.1f} s  in all, and at most {usage.gigabytes:.1f} GB")


def main(
    kind: Kind,
    folder: Path,
    listeners: Annotated[int | None, typer.Option(min=1)] = None,
    sources: Annotated[bool, typer.Option(help="Also score about 5,000 sources.")] = False,
) -> None:
    folder.mkdir(parents=True)
    command(["heschl", "init", "project"], folder)
    write_study(folder / "study", kind, listeners or (18 if kind == "words" else 27))
    params = YAML().load(path := folder / "project/params.yaml")
    params["study"]["root"] = "../study"
    params["source_spaces"] = {"brain": {"spacing": 6.5}} if sources else {}
    YAML().dump(params, path)
    repro(path.parent)


if __name__ == "__main__":
    typer.run(main)
