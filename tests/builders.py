"""Small simulated studies, corpora and projects with known answers."""

import json
from pathlib import Path

import mne
import mne_bids
import numpy as np
import soundfile
import torch
from ruamel.yaml import YAML

from heschl import cli
from heschl.core.files import write_table
from heschl.core.names import SECTIONS

ROOT = Path(__file__).parents[1]
CHANNELS = ["Fz", "Cz", "Pz", "Oz", "F3", "F4", "C3", "C4", "P3", "P4"]
TINY_MODEL = {
    "corpus": "default",
    "seeds": [0],
    "net": {"layers": [16], "bands": 16},
    "train": {"steps": 5, "batch": 4},
    "extract": {"reductions": ["magnitude_change"]},
}
NO_AUDIO = {
    "study.audio": None,
    "acoustics": {},
    "arrays": {"baseline": {"path": "arrays", "rate": 200, "silence": 0}},
}


class Project:
    """The repository's params.yaml, pointed at a small study and without models."""

    def __init__(self, folder):
        self.folder = folder
        self.params = YAML(typ="safe").load(ROOT / "params.yaml")
        self.set({"study.root": "study", "corpus.root": "corpus", "models": {}, "arrays": {}})
        self.set({"trf.tmax": 0.3, "trf.shifts": 3})

    def set(self, changes):
        for key, value in changes.items():
            *parents, last = key.split(".")
            node = self.params
            for parent in parents:
                node = node[parent]
            node[last] = json.loads(json.dumps(value))
        YAML().dump(self.params, self.folder / "params.yaml")

    def heschl(self, *arguments):
        cli.app(list(arguments), standalone_mode=False)

    def train(self, model):
        """Return the model's metrics."""
        self.heschl("corpus", self.params["models"][model]["corpus"])
        self.heschl("train", model)
        return json.loads((self.folder / f"metrics/train/{model}.json").read_text())

    def fit(self):
        """Run every stage from the study to the fits."""
        self.heschl("data")
        for model in self.params["models"]:
            self.train(model)
        for stage in ("extract", "align", "trf"):
            for section in SECTIONS:
                for source in self.params[section]:
                    self.heschl(stage, source)

    def scores(self):
        self.fit()
        self.heschl("ceiling")
        self.heschl("map")
        for name in self.params["partitions"]:
            self.heschl("partition", name)
        for space in self.params["source_spaces"]:
            self.heschl("localise", space)
            self.heschl("map", space)
        self.heschl("compare")
        return json.loads((self.folder / "metrics/scores.json").read_text())


def write_run(root, data, rate, events, listener="01", run=1, bads=(), annotations=None, crop=0):
    """Write (channels, time) as an EEG run. `events` are dicts. Return the signal file."""
    info = mne.create_info(CHANNELS[: len(data)], rate, "eeg")
    info.set_montage("spherical_1005")
    info["bads"] = list(bads)
    raw = mne.io.RawArray(data, info, first_samp=crop, verbose="error")
    path = mne_bids.BIDSPath(listener, task="listen", run=f"{run:02}", datatype="eeg", root=root)
    folder, stem = path.directory, path.basename
    folder.mkdir(parents=True, exist_ok=True)
    raw.set_annotations(annotations).save(
        folder / f"{stem}_eeg.fif", overwrite=True, verbose="error"
    )
    status = {name: "bad" if name in bads else "good" for name in raw.ch_names}
    channels = [{"name": n, "type": "EEG", "units": "V", "status": s} for n, s in status.items()]
    write_table(folder / f"{stem}_channels.tsv", channels)
    write_table(folder / f"{stem}_events.tsv", events)
    return folder / f"{stem}_eeg.fif"


def event(onset, duration, name, **columns):
    return {
        "onset": onset,
        "duration": duration,
        "trial_type": "sound",
        "stim_file": name,
    } | columns


def bumps(times, centres, width=0.012):
    return np.exp(-0.5 * ((times[:, None] - centres) / width) ** 2).sum(1)


def write_study(
    folder, latency=0.12, noise=0.3, rate=250.0, listeners=("01", "02"), gain=1.0, **columns
):
    """Two 15 s stories of noise bursts, each burst followed by a bump in every channel.

    Writes `study`, with audio, and `arrays`, with the bursts' envelope at 200 Hz.
    With `latency` None the responses have nothing to do with the stories.
    """
    rng = np.random.default_rng(0)
    (folder / "study/stimuli").mkdir(parents=True, exist_ok=True)
    (folder / "arrays").mkdir(exist_ok=True)
    bursts = {name: np.sort(rng.uniform(0.1, 14.9, 45)) for name in ("a", "b")}
    for name, centres in bursts.items():
        audio = bumps(np.arange(15 * 8000) / 8000, centres) * rng.normal(0, 0.05, 15 * 8000)
        soundfile.write(folder / f"study/stimuli/{name}.wav", gain * audio, 8000, "FLOAT")
        np.save(folder / f"arrays/{name}.npy", bumps(np.arange(15 * 200) / 200, centres))
    for listener in listeners:
        onsets = {"a": round(rng.uniform(0.5, 3), 4), "b": round(rng.uniform(23, 24), 4)}
        times = np.arange(round(42 * rate)) / rate
        heard = np.concatenate([bursts[name] + onset for name, onset in onsets.items()])
        signal = 0 * times if latency is None else bumps(times, heard + latency)
        data = 1e-6 * (signal + noise * rng.normal(size=(len(CHANNELS), len(times))))
        events = [event(onset, 15, f"{name}.wav", **columns) for name, onset in onsets.items()]
        write_run(folder / "study", data, rate, events, listener, crop=1234)


def write_corpus(folder, takes=6):
    """Four "words", each a pair of tones. Two pairs differ only in their order."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    words = {"up": (400, 1500), "down": (1500, 400), "null": (800, 800), "high": (800, 3000)}
    for word, pitches in words.items():
        for take in range(takes):
            time = np.arange(rng.integers(1000, 1400)) / 8000
            tones = [np.sin(2 * np.pi * p * rng.uniform(0.97, 1.03) * time) for p in pitches]
            soundfile.write(folder / f"{word}{take}.wav", 0.3 * np.concatenate(tones), 8000)
            split = {0: "test", 1: "val"}.get(take, "train")
            rows.append(
                {"audio": f"{word}{take}.wav", "text": word, "speaker": "01", "split": split}
            )
    write_table(folder / "corpus.csv", rows)


def write_sentences(folder, count=60):
    """Sentences of the words "ab", "ba" and "c", in which each letter is a tone."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    for i in range(count):
        text = " ".join(rng.choice(["ab", "ba", "c"], rng.integers(1, 4)))
        pitches = [{"a": 400, "b": 1200, "c": 2800, " ": 0}[letter] for letter in text]
        tones = [np.sin(2 * np.pi * p * np.arange(rng.integers(700, 1000)) / 8000) for p in pitches]
        soundfile.write(folder / f"{i}.flac", rng.uniform(0.2, 0.5) * np.concatenate(tones), 8000)
        rows.append({"audio": f"{i}.flac", "text": text, "speaker": i % 10})
    write_table(folder / "corpus.csv", rows)


def write_encoder(folder, family="wav2vec2"):
    """A tiny pretrained-style model with random weights, as transformers saves one."""
    import transformers

    torch.manual_seed(1)
    if family == "whisper":
        sizes = {
            f"{part}_{size}": n
            for part in ("encoder", "decoder")
            for size, n in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 8))
        }
        config = transformers.WhisperConfig(d_model=8, **sizes)
        extractor = transformers.WhisperFeatureExtractor()
    else:
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            family, conv_dim=[8] * 7, intermediate_size=8, **sizes
        )
        extractor = transformers.Wav2Vec2FeatureExtractor()
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    extractor.save_pretrained(folder)
