"""Position codes: planted ones, those of tiny encoders of each family, and Whisper's on request."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from builders import write_encoder, write_study

from heschl.core import paths
from heschl.demo.unpack import SPEECH
from heschl.dsp.level import SPEECH_RMS
from heschl.extract import layers, reductions
from heschl.extract.look_ahead import all_states
from heschl.extract.settings import LayerSettings
from heschl.formats.features import open_features
from heschl.formats.soundtracks import open_soundtracks
from heschl.pretrained import windows
from heschl.pretrained.families import FAMILIES, Encoder, load_encoder
from heschl.pretrained.windows import FullContext, Trailing

CPU = torch.device("cpu")
HOP = 320
EDGE_FRAME_COUNT = 20
HUB_WHISPER = pytest.param(
    "openai/whisper-tiny",
    marks=pytest.mark.skipif(
        "HESCHL_TEST_HUB" not in os.environ, reason="set HESCHL_TEST_HUB to download models"
    ),
)


def compute_content(audio):
    """Return (..., frames, 2): each frame's RMS, and a unit that is 1 in digital silence."""
    rms = torch.as_tensor(audio).unfold(-1, HOP, HOP).square().mean(-1).sqrt()
    return torch.stack([rms / SPEECH_RMS, (rms == 0).float()], dim=-1)


class PlantedEncoder(Encoder):
    """Its states are `distort(compute_content(window))`, each (windows, frames, units)."""

    def __init__(self, distort, edge_frame_count=None):
        self.audio_rate, self.hop, self.width, self.centre = 16000, HOP, HOP, HOP / 2
        self.commit, self._distort, self._edge_frame_count = None, distort, edge_frame_count

    def get_edge_frame_count(self):
        return self._edge_frame_count

    def _prepare(self, windows):
        return torch.tensor(np.array(windows))

    def _share(self, audio, size, step):
        return None

    def _encode(self, inputs, samples):
        return {"layer0": self._distort(compute_content(inputs))}


def add_absolute_code(content):
    return content + 3 * torch.sin(
        torch.arange(content.shape[1])[:, None] * torch.tensor([1, 0.02])
    )


def add_edge_code(content):
    positions = torch.arange(content.shape[1])[:, None]
    from_start = (EDGE_FRAME_COUNT - positions).clamp(min=0)
    return content + from_start - 2 * from_start.flip(0)


def read_speech(voice, seconds, start=0):
    path = SPEECH / f"{voice}.opus"
    audio, _ = soundfile.read(path, round(seconds * 16000), start * 16000, dtype="float32")
    return audio * (SPEECH_RMS / audio.std())


def read_two_utterances(seconds):
    return [read_speech("john", seconds, start=40), read_speech("ljspeech", seconds, start=100)]


def compute_components(states):
    """Return each utterance's scores on the leading 8 principal components of both."""
    sums = reductions.Sums(states[0].shape[1])
    sums.add(torch.cat(states))
    count = min(8, states[0].shape[1] - 1)  # a LayerNorm's output has one dimension less
    reduction = reductions.build("pca", states[0].shape[1], sums, LayerSettings(components=count))
    return [reduction.apply(utterance, utterance[:1]).numpy() for utterance in states]


def correlate_columns(first, second):
    return np.corrcoef(first.T, second.T).diagonal(first.shape[1])


def compute_locked_fraction(features, period=5):
    """Return each column's fraction of variance at the stride's rate and its harmonics."""
    features = np.asarray(features, float)
    by_position = features.reshape(-1, period, features.shape[1])
    return by_position.mean(0).var(0) / features.var(0)


def load_test_encoder(source, trained, directory):
    if source in FAMILIES:
        write_encoder(directory, source)
        source = str(directory)
    return load_encoder(source, None, trained, CPU)


@pytest.mark.parametrize("seconds", [0.5, 7.01, 30, 30.03, 71.3])
def test_absolute_code_is_removed_at_any_length_and_across_joins(seconds):
    audio = read_speech("john", seconds)
    states = all_states(FullContext(PlantedEncoder(add_absolute_code)), audio)["layer0"]
    error = states - compute_content(audio)
    torch.testing.assert_close(error, error[:1].expand_as(error), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seconds", [0.9, 1.6, 7.01, 30.03, 71.3])
def test_edge_code_is_removed_at_any_length_and_other_frames_are_unchanged(seconds):
    audio = read_speech("john", seconds)
    model = FullContext(PlantedEncoder(add_edge_code, EDGE_FRAME_COUNT))
    states, expected = all_states(model, audio)["layer0"], compute_content(audio)
    torch.testing.assert_close(states, expected, atol=1e-4, rtol=0)
    interior = slice(EDGE_FRAME_COUNT, -EDGE_FRAME_COUNT)
    assert torch.equal(states[interior], expected[interior])


@pytest.mark.parametrize(("window", "stride"), [(2, 0.1), (0.5, 0.2), (0.1, 0.1), (1, 0.02)])
def test_trailing_code_is_removed_and_a_stimulus_at_the_stride_rate_is_kept(window, stride):
    times = np.arange(12 * 16000, dtype=np.float32) / 16000  # more than one chunk of windows
    audio = SPEECH_RMS * (1.2 + np.sin(2 * np.pi * 10 * times))
    states = all_states(Trailing(PlantedEncoder(add_absolute_code), window, stride), audio)
    actual = states["layer0"][round(stride * 50) :, 0]
    expected = compute_content(audio)[: len(actual), 0]
    assert (actual - expected).std() < 0.1 * expected.std()


def test_step_between_windows_is_distributed_over_their_frames():
    def add_window_mean(content):
        return content + 50 * content.mean(1, keepdim=True)

    audio = np.linspace(0.01, 0.1, 12 * 16000, dtype=np.float32)
    model = Trailing(PlantedEncoder(add_window_mean), 1, 0.1)
    raw_model = Trailing(PlantedEncoder(add_window_mean), 1, 0.1, remove_position=False)
    # Each row has the five increments that start in one window.
    raw_steps, steps = (
        all_states(variant, audio)["layer0"][59:, 0].diff().view(-1, 5)
        for variant in (raw_model, model)
    )
    assert (raw_steps[:, 0] > 100 * raw_steps[:, 1]).all()
    torch.testing.assert_close(steps, torch.full_like(steps, raw_steps.mean()), rtol=0.6, atol=0)


@pytest.mark.parametrize("trained", [True, False])
@pytest.mark.parametrize("source", [*FAMILIES, HUB_WHISPER])
def test_components_do_not_correlate_between_utterances(source, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("heschl.pretrained.position.SHIFT_COUNT", 4)  # half the cost
    encoder = load_test_encoder(source, trained, tmp_path)
    model, utterances = FullContext(encoder), read_two_utterances(20)
    states = [all_states(model, audio) for audio in utterances]
    for layer in states[0]:
        components = compute_components([utterance[layer] for utterance in states])
        assert np.abs(correlate_columns(*components)).max() < 0.5


@pytest.mark.parametrize("source", [*FAMILIES, HUB_WHISPER])
def test_twin_predicts_the_spectrogram(source, tmp_path):
    model = FullContext(load_test_encoder(source, False, tmp_path), remove_position=False)
    utterances = read_two_utterances(20)
    mel = transformers.WhisperFeatureExtractor()(utterances, sampling_rate=16000).input_features
    states = [all_states(model, audio) for audio in utterances]
    for layer in states[0]:
        train, test = compute_components([utterance[layer][:999] for utterance in states])
        train_bands, test_bands = (bands.T[:1998:2].reshape(-1, 8, 10).mean(2) for bands in mel)
        weights = np.linalg.lstsq(train - train.mean(0), train_bands)[0]
        assert correlate_columns(test @ weights, test_bands).mean() > 0.4


@pytest.mark.parametrize("family", FAMILIES)
def test_trailing_components_have_no_pattern_at_the_stride_rate(family, tmp_path):
    model = Trailing(load_test_encoder(family, True, tmp_path), 0.5, 0.1)
    audio = np.pad(read_speech("john", 8, start=40), (16000, 0))
    for states in all_states(model, audio).values():
        (components,) = compute_components([states[75:]])
        assert compute_locked_fraction(components).max() < 0.1
        assert states[:50].std(0).max() < 1e-5


def test_extraction_removes_the_bias_of_rectifying_reductions(project, monkeypatch):
    def add_position_dependent_variance(content):
        generators = [torch.Generator().manual_seed(int(1e4 * window.sum())) for window in content]
        noise = torch.stack([torch.randn(100, 64, generator=generator) for generator in generators])
        noise[:, -3] *= 4
        return noise * (content[..., 1].mean(1) < 1)[:, None, None]

    reference_reads = []
    read_reference = windows.read_reference_speech
    encoder = PlantedEncoder(add_position_dependent_variance)
    monkeypatch.setattr("heschl.extract.pretrained.load_encoder", lambda *_: encoder)
    monkeypatch.setattr(
        windows,
        "read_reference_speech",
        lambda rate: reference_reads.append(rate) or read_reference(rate),
    )
    monkeypatch.setattr(layers, "_SHARE", 1)  # one task for each soundtrack
    write_study(project.folder, listeners=["01"])
    Path("planted").mkdir()
    entry = {"path": "planted", "untrained_twin": False}
    # Tasks reduce their own states, unless a reduction has to be fitted.
    for kind in ("magnitude_change", "kmeans"):
        project.set({"pretrained_local": {"p": entry | {"reductions": [kind], "clusters": 2}}})
        project.heschl("data")
        reference_reads.clear()
        project.heschl("extract", "p")
        assert len(reference_reads) == 1
        with (
            open_soundtracks(paths.SOUNDTRACKS) as study,
            open_features(paths.features("p"), study.digest) as file,
        ):
            features = file.values(f"p_layer0_{kind}", 0)
        assert not features[:100].any()
        assert compute_locked_fraction(features[150:400]).max() < 0.1
