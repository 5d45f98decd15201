"""Write a simulated study as BIDS."""

import shutil
from collections import Counter
from pathlib import Path

import mne
import mne_bids
import numpy as np

from heschl.core import paths
from heschl.core.audio import stem
from heschl.core.console import progress, say
from heschl.core.files import atomic, write_json, write_table
from heschl.core.params import Params
from heschl.simulate import cortex, head, stimuli
from heschl.simulate.settings import SimulateSettings

_README = """\
SIMULATED DATA. No person was recorded.

`heschl simulate` made these signals with a spherical forward model and the sensor array of a
CTF-151 system. Its settings were: listeners {0.listeners}, snr_db {0.snr_db}, seed {0.seed}.
"""


def run(params: Params) -> None:
    """As a stage, which DVC cannot switch off: do the work only if the demo study is in use."""
    if paths.in_demo(params.value("study.root")):
        write_study(paths.DEMO_STUDY, params.section("simulate", SimulateSettings))
    else:
        with atomic(paths.DEMO_STUDY) as draft:
            write_json(draft / paths.TRUTH / "unused.json", {"reason": "study.root is another"})


def write_study(root: Path, settings: SimulateSettings) -> None:
    sounds = stimuli.read_stimuli(settings.stimuli)
    timing, *heads = np.random.default_rng(settings.seed).spawn(1 + settings.listeners)
    runs = stimuli.schedule(sounds, timing)
    cohorts = cortex.cohort_counts(sounds)
    drives = [cortex.drives(each, cohorts) for each in runs]
    info = head.sensor_array()

    with atomic(root) as draft:
        for sound in sounds:
            (draft / "stimuli" / sound.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sound.path, draft / "stimuli" / sound.name)
            _write_truth(draft / paths.TRUTH / f"{stem(sound.name)}.npy", sound, cohorts)
        for number, rng in enumerate(progress(heads, "Simulating listeners"), 1):
            listener = head.Head(info, rng)
            sources = cortex.activity(drives, delay=rng.normal(0, 0.005))
            mixing = listener.auditory.T @ listener.auditory
            power = np.sum(mixing * np.cov(np.hstack(sources))) / len(info.ch_names)
            gain = head.NOISE_RMS * 10 ** (settings.snr_db / 20) / np.sqrt(power or 1)
            for i, source in enumerate(sources):
                data = gain * listener.auditory @ source + listener.noise(source.shape[1])
                path = mne_bids.BIDSPath(
                    f"{number:02}", task="listen", run=f"{i + 1:02}", datatype="meg", root=draft
                )
                _write_run(path, mne.io.RawArray(data, info, verbose="error"), runs[i])
        description = {"Name": "Simulated listeners", "BIDSVersion": "1.9.0", "DatasetType": "raw"}
        maker = {"GeneratedBy": [{"Name": "heschl simulate"}]}
        write_json(draft / "dataset_description.json", description | maker)
        (draft / "README").write_text(_README.format(settings), encoding="utf-8", newline="\n")
    minutes = sum(map(stimuli.duration, runs)) / 60
    say(f"Simulated {settings.listeners} listeners for {minutes:.1f} min each in {root}.")


def _write_truth(path: Path, stimulus: stimuli.Stimulus, cohorts: Counter[tuple[str, ...]]) -> None:
    """The drives of one stimulus, as an entry of `arrays` takes them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = round(stimulus.sound.duration * cortex.RATE) + 1
    np.save(path, cortex.drives([(0, stimulus)], cohorts).T[:frames].astype(np.float32))


def _write_run(path: mne_bids.BIDSPath, raw: mne.io.BaseRaw, heard: stimuli.Run) -> None:
    mne_bids.write_raw_bids(raw, path, format="FIF", allow_preload=True, verbose="error")
    events = [
        {
            "onset": onset,
            "duration": round(stimulus.sound.duration, 6),
            "trial_type": "sound",
            "stim_file": stimulus.name,
            "word": stimulus.word or "n/a",
        }
        for onset, stimulus in heard
    ]
    write_table(path.copy().update(suffix="events", extension=".tsv").fpath, events)
