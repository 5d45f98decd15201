"""How `heschl check` and the data stage scale with the number of listeners, who are simulated.

Run `python benchmarks/study_reading.py`. With the defaults it needs 3 GB of temporary disk.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import mne_bids
import numpy as np
import soundfile
from measure import command
from ruamel.yaml import YAML

from heschl.core.files import write_table

ROOT = Path(__file__).parents[1]
RATE, CHANNELS, STORIES = 500, 157, 4


def write_stories(root: Path, seconds: int) -> None:
    (root / "stimuli").mkdir(parents=True)
    for story in range(STORIES):
        sound = np.random.default_rng(story).normal(0, 0.05, seconds * 16000)
        soundfile.write(root / f"stimuli/{story}.wav", sound, 16000)


def write_listener(root: Path, number: int, seconds: int) -> None:
    """One run of noise, during which the stories play with three words a second."""
    rng, events = np.random.default_rng(number), []
    for story in range(STORIES):
        start = round(story * (seconds + 5) + rng.uniform(2, 3), 3)
        events.append({"onset": start, "duration": seconds, "stim_file": f"{story}.wav"})
        for onset in np.arange(3 * seconds) / 3:
            events.append(
                {"onset": round(start + round(onset, 3), 3), "duration": 0.3, "word": "a"}
            )
    data = 1e-13 * rng.standard_normal((CHANNELS, STORIES * (seconds + 5) * RATE))
    raw = mne.io.RawArray(data, mne.create_info(CHANNELS, RATE, "mag"), verbose="error")
    path = mne_bids.BIDSPath(f"{number:02}", task="listen", datatype="meg", root=root)
    path = mne_bids.write_raw_bids(raw, path, format="FIF", allow_preload=True, verbose="error")
    table = path.update(suffix="events", extension=".tsv").fpath
    write_table(table, events, ["onset", "duration", "stim_file", "word"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listeners", type=int, nargs="+", default=[3, 30])
    parser.add_argument("--seconds", type=int, default=60, help="of each of the four stories")
    options = parser.parse_args()
    print(f"Simulated: {CHANNELS} channels at {RATE} Hz, {STORIES} stories of {options.seconds} s")
    print("listeners  check (s)  data (s)  data's peak memory (MB)")
    with TemporaryDirectory() as scratch:
        project, written = Path(scratch), 0
        params = YAML(typ="safe").load(ROOT / "params.yaml")
        params["study"]["root"] = "study"
        YAML().dump(params, project / "params.yaml")
        write_stories(project / "study", options.seconds)
        for count in sorted(options.listeners):
            for number in range(written, count):
                write_listener(project / "study", number + 1, options.seconds)
            written = count
            heschl = [sys.executable, str(ROOT / "src/run.py")]
            check, data = (command([*heschl, name], project) for name in ("check", "data"))
            peak = 1000 * data.gigabytes
            print(f"{count:9}  {check.seconds:9.1f}  {data.seconds:8.1f}  {peak:23.0f}", flush=True)


if __name__ == "__main__":
    main()
