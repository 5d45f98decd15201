"""Tiny encoders of each family with random weights. The real ones are tested on request."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from builders import write_encoder, write_study
from safetensors.torch import load_file, save_file

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.demo.unpack import SPEECH
from heschl.extract import look_ahead
from heschl.formats.features import open_features
from heschl.formats.soundtracks import open_soundtracks
from heschl.pretrained.families import FAMILIES, Encoder, load_encoder
from heschl.pretrained.windows import FullContext, Trailing

CPU = torch.device("cpu")
ON_REQUEST = pytest.mark.skipif(
    "HESCHL_TEST_HUB" not in os.environ, reason="set HESCHL_TEST_HUB to download models"
)
REAL = [
    pytest.param(name, marks=ON_REQUEST)
    for name in ("facebook/wav2vec2-base-960h", "openai/whisper-tiny")
]


@pytest.fixture(params=[*FAMILIES, *REAL])
def source(request, tmp_path):
    if request.param not in FAMILIES:
        return request.param
    write_encoder(tmp_path / "model", request.param)
    return str(tmp_path / "model")


def test_full_context_equals_transformers(source):
    audio, _ = soundfile.read(SPEECH / "john.opus", frames=48000, dtype="float32")
    model = FullContext(load_encoder(source, None, True, CPU), remove_position=False)
    result = look_ahead.all_states(model, audio)
    network = transformers.AutoModel.from_pretrained(source).eval()
    whisper = network.config.model_type == "whisper"
    inputs = transformers.AutoFeatureExtractor.from_pretrained(source)(
        audio, sampling_rate=16000, return_tensors="pt"
    )
    with torch.no_grad():
        expected = (network.encoder if whisper else network)(**inputs, output_hidden_states=True)
    for ours, theirs in zip(result.values(), expected.hidden_states, strict=True):
        assert len(ours) == (150 if whisper else 149)
        torch.testing.assert_close(ours, theirs[0, : len(ours)])


def test_trailing_windows_hear_nothing_later_and_full_context_does(source, monkeypatch):
    monkeypatch.setattr("heschl.pretrained.windows.REFERENCE_WINDOW_COUNT", 2)
    encoder = load_encoder(source, None, True, CPU)
    assert set(look_ahead.measure(Trailing(encoder, 1.0, 0.5)).values()) == {0}
    assert look_ahead.measure(FullContext(encoder, remove_position=False))["layer2"] > 1
    assert Path(source).is_dir() or len(encoder.commit) == 40


@pytest.mark.parametrize("family", FAMILIES)
def test_a_click_is_strongest_at_its_true_time(family, tmp_path):
    write_encoder(tmp_path, family)
    model = FullContext(load_encoder(str(tmp_path), None, True, CPU))
    hum = 1e-3 * np.random.default_rng(0).standard_normal(32000, np.float32)
    centres = []
    for click in range(16000, 16320, 40):
        audio = hum.copy()
        audio[click] = 0.03
        change = (
            look_ahead.all_states(model, audio)["layer0"]
            - look_ahead.all_states(model, hum)["layer0"]
        )
        power = change.square().sum(1).numpy() ** 2
        centres.append(
            model.first_frame + np.average(range(len(power)), weights=power) / 50 - click / 16000
        )
    assert abs(np.mean(centres)) < 0.006


class Clock(Encoder):
    """Its frames are the first and last sample that they cover."""

    def __init__(self):
        self.audio_rate, self.hop, self.width, self.centre, self.longest = 16000, 320, 400, 200, 0

    def _prepare(self, windows):
        self.longest = max(self.longest, len(windows[0]))
        return torch.tensor(np.array(windows))

    def _share(self, audio, size, step):
        return None

    def _encode(self, inputs, samples):
        return {"layer0": inputs.unfold(1, 400, 320)[..., [0, -1]]}


@pytest.mark.parametrize("seconds", [3, 30, 30.01, 50, 71.3])
def test_long_audio_is_joined_without_a_seam(seconds):
    clock, audio = Clock(), np.arange(round(seconds * 16000), dtype=float)
    frames = look_ahead.all_states(FullContext(clock, remove_position=False), audio)["layer0"]
    assert frames[:, 0].tolist() == list(range(0, len(audio) - 399, 320))
    assert clock.longest <= 30 * 16000


def test_trailing_frames_are_delayed_just_enough():
    model = Trailing(Clock(), 2.0, 0.1, remove_position=False)
    frames = look_ahead.all_states(model, np.arange(400_000.0))["layer0"]
    delay = np.arange(len(frames)) / 50 - (frames[:, 1].numpy() + 1) / 16000
    np.testing.assert_allclose(delay[5:], 0.08)


@pytest.mark.parametrize(
    ("family", "norm", "normalise", "shares"),
    [
        ("wav2vec2", "layer", False, True),
        ("hubert", "layer", False, True),
        ("wavlm", "layer", False, True),
        ("wav2vec2", "layer", True, False),
        ("wav2vec2", "group", False, False),
        ("whisper", None, False, True),
    ],
)
def test_windows_share_only_what_leaves_them_as_transformers_has_them(
    tmp_path, monkeypatch, family, norm, normalise, shares
):
    write_encoder(tmp_path, family)
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(tmp_path)
    if norm:
        config.feat_extract_norm, extractor.do_normalize = norm, normalise
    config.init_std = config.initializer_range = 0.3  # so that every frame matters
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(tmp_path)
    extractor.save_pretrained(tmp_path)
    encoder = load_encoder(str(tmp_path), None, True, CPU)
    size, step = 19 * encoder.hop + encoder.width, 5 * encoder.hop
    audio, _ = soundfile.read(SPEECH / "john.opus", frames=size + 10 * step, dtype="float32")
    audio *= np.geomspace(1, 1e-3, len(audio), dtype="float32")  # each window has its own floor
    windows = [audio[first : first + size] for first in range(0, 11 * step, step)]
    inputs = extractor(windows, sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        expected = (network if norm else network.encoder)(**inputs, output_hidden_states=True)

    prepare, prepared = encoder._prepare, []
    monkeypatch.setattr(encoder, "_prepare", lambda w: prepared.extend(w) or prepare(w))
    batches = list(encoder.slide(audio, size, step))
    for i, theirs in enumerate(expected.hidden_states):
        ours = torch.cat([batch[f"layer{i}"] for batch in batches])
        torch.testing.assert_close(ours, theirs[:, :20], atol=1e-4, rtol=1e-4)
    assert (sum(map(len, prepared)) <= len(audio)) == shares


def test_missing_weights_and_pickles_are_refused(tmp_path):
    write_encoder(tmp_path)
    weights = load_file(path := tmp_path / "model.safetensors")
    save_file({k: v.clone() for k, v in weights.items() if "layers.1." not in k}, path)
    with pytest.raises(InputError, match="It lacks"):
        load_encoder(str(tmp_path), None, True, CPU)
    torch.save({}, tmp_path / "pytorch_model.bin")
    path.unlink()
    with pytest.raises(InputError, match="safetensors"):
        load_encoder(str(tmp_path), None, True, CPU)


def test_full_context_is_labelled_in_the_results(project):
    write_study(project.folder, listeners=["01"])
    write_encoder(Path("tiny"))
    entry = {"path": "tiny", "layers": [2], "window": 0.5}
    both = {"past": entry, "all": entry | {"context": "full", "untrained_twin": False}}
    project.set({"pretrained_local": both, "acoustics.baseline.bands": 1})
    scores = project.scores()
    names = [f"{model}_layer2_magnitude_change" for model in ("past", "past_untrained", "all")]
    assert list(scores) == ["baseline", *names[:2], f"{names[2]}_noncausal"]
    assert scores[names[0]] != scores[names[1]]
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_features(paths.features("past"), study.digest) as features,
    ):
        assert {item.definition["position_code"] for item in features.sets} == {"removed"}
    rows = csv.DictReader(Path("metrics/scores.csv").read_text().splitlines())
    assert [float(row["look_ahead"] or 0) > 1 for row in rows] == [False, False, False, True]
