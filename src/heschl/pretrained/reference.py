"""The audio on which position codes are measured. It is the same for every study.

`reference.opus` holds 30 s of the demo's synthetic words, from both voices in random order, with
a pause of 50 to 400 ms after one word in five.
"""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from heschl.dsp.audio_rate import at_rate
from heschl.dsp.level import SPEECH_RMS, active_power, gain_to_speech_level

_PATH = Path(__file__).with_name("reference.opus")
_NOISE_RMS = SPEECH_RMS / 100  # recorded speech has a noise floor, and synthetic speech has none
_BURST_SECONDS = 0.5
_BURST_PERIOD_SECONDS = 2.3


def read_reference_speech(sampling_rate: int) -> NDArray[np.float32]:
    """Return 30 s of continuous speech at the level of a soundtrack."""
    samples, file_rate = soundfile.read(_PATH, dtype="float32")
    samples = at_rate(samples, file_rate, sampling_rate)
    gain = gain_to_speech_level([active_power(samples, sampling_rate)])
    noise = np.random.default_rng(0).standard_normal(len(samples), np.float32)
    return gain * samples + _NOISE_RMS * noise


def read_sparse_speech(sampling_rate: int) -> NDArray[np.float32]:
    """Return 30 s of digital silence with short bursts of speech, as in a list of words."""
    samples = read_reference_speech(sampling_rate)
    times = np.arange(len(samples)) / sampling_rate
    samples[times % _BURST_PERIOD_SECONDS >= _BURST_SECONDS] = 0
    return samples
