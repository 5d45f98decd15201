import eelbrain
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from heschl.demo.unpack import SPEECH
from heschl.dsp import cochlea
from heschl.dsp.level import FLOOR_RMS, SPEECH_RMS, active_power, gain_to_speech_level
from heschl.dsp.predict import predict
from heschl.dsp.resample import resample

RATES = st.sampled_from([50, 64, 100, 600.615, 1000, 1017.25])


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(rate=RATES, new_rate=RATES, start=st.floats(1, 2), frequency=st.floats(0.5, 20))
def test_resampling_evaluates_the_signal_at_the_true_times(rate, new_rate, start, frequency):
    def signal(times):
        return 5 + np.sin(2 * np.pi * frequency * times)[:, None]

    count = round(3 * new_rate)
    result = resample(signal(np.arange(round(6 * rate)) / rate), rate, start, new_rate, count)
    np.testing.assert_allclose(result, signal(start + np.arange(count) / new_rate), atol=1e-3)


def test_resampling_does_not_drift_over_an_hour():
    rate = 600.615
    values = np.sin(2 * np.pi * 10 * np.arange(round(3601 * rate)) / rate)[:, None]
    result = resample(values, rate, 3590, 100, 500)[:, 0]
    np.testing.assert_allclose(result, np.sin(2 * np.pi * 10 * np.arange(500) / 100), atol=1e-3)


def test_resampling_removes_what_would_alias():
    values = np.sin(2 * np.pi * 40 * np.arange(5000) / 1000)[:, None]
    assert np.abs(resample(values, 1000, 1, 50, 150)).max() < 1e-3


def test_the_same_grid_is_left_as_it_is():
    values = np.random.default_rng(0).normal(size=(300, 2))
    np.testing.assert_allclose(resample(values, 64, 2, 64, 100), values[128:228], atol=1e-12)


def test_pauses_do_not_count_towards_the_level():
    tone = np.sin(np.arange(16000) * 2 * np.pi / 16)
    gain = gain_to_speech_level([active_power(np.pad(tone, 48000), 16000)])
    assert gain * tone.std() == pytest.approx(SPEECH_RMS)


@pytest.fixture(scope="module", params=["speech", "noise"])
def eelbrains(request):
    """A sound, and (levels and edges, channels, frames)."""
    audio, rate = soundfile.read(SPEECH / "john.opus", frames=32000)
    if request.param == "noise":  # it has no large changes, so is the hardest to correlate with
        audio = np.random.default_rng(0).normal(0, SPEECH_RMS, 32000)
    wave = eelbrain.NDVar(audio, eelbrain.UTS(0, 1 / rate, len(audio)))
    level = (eelbrain.gammatone_bank(wave, 20, 5000, 256, 0.001) / FLOOR_RMS + 1).log()
    return audio, np.stack([level.x, eelbrain.edge_detector(level, c=30).x])


def summed(channels, bands):
    starts = np.searchsorted(np.arange(256) * bands // 256, range(bands))
    return np.add.reduceat(channels, starts, axis=1).reshape(2 * bands, -1).T


@pytest.mark.parametrize("bands", [24, 32, 256])
def test_narrow_bands_and_edges_are_eelbrains(monkeypatch, eelbrains, bands):
    monkeypatch.setattr(cochlea, "_STRETCH", 700)  # so that the joins are tested too
    result, expected = cochlea.bands_and_edges(eelbrains[0], bands), summed(eelbrains[1], bands)
    np.testing.assert_allclose(result / expected.max(0), expected / expected.max(0), atol=1e-3)


@pytest.mark.parametrize("bands", [1, 7, 8, 16])
def test_wide_bands_have_eelbrains_course_level_and_timing(monkeypatch, eelbrains, bands):
    monkeypatch.setattr(cochlea, "_STRETCH", 700)
    result, expected = cochlea.bands_and_edges(eelbrains[0], bands), summed(eelbrains[1], bands)
    np.testing.assert_allclose(result.mean(0), expected.mean(0), rtol=3e-3)
    for ours, theirs in zip(result.T, expected.T, strict=True):
        # The sound's onset would raise every correlation.
        shifted = [np.corrcoef(np.roll(ours, k)[200:-1], theirs[200:-1])[0, 1] for k in (-1, 0, 1)]
        assert shifted[1] == max(shifted) >= 0.999


def test_no_frame_hears_a_later_sample():
    audio = np.random.default_rng(0).normal(0, SPEECH_RMS, 16000)
    louder = audio * np.where(np.arange(16000) > 500 * 16, 10, 1)
    moved = cochlea.bands_and_edges(audio, 8) != cochlea.bands_and_edges(louder, 8)
    assert np.flatnonzero(moved.any(1))[0] == 501


def test_a_prediction_is_a_convolution():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 2)), rng.normal(size=(9, 2, 3))
    full = [sum(np.convolve(x[:, f], weights[:, f, c]) for f in range(2)) for c in range(3)]
    rows = np.r_[0:3000, 4000:5000]
    np.testing.assert_allclose(predict(x, weights, -2, rows), np.transpose(full)[rows + 2])
