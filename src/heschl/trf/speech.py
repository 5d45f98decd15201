"""The samples of running speech, for a score that silence against sound cannot drive."""

import numpy as np
from numpy.typing import NDArray

from heschl.dsp.level import SPEECH_RMS
from heschl.formats.soundtracks import Soundtracks, first_sample
from heschl.trf.moments import spans

_PAUSE = 0.2  # seconds; a shorter silence, such as a stop's closure, is part of the speech
_AFTER = 0.5  # seconds after a pause, which the response to the onset dominates
_QUIET = SPEECH_RMS**2 * 1e-3  # 30 dB below speech
_AUDIO_RATE = 8000


def running_speech(study: Soundtracks, number: int, rate: float, listen: bool) -> NDArray[np.bool_]:
    """For one soundtrack. Without listening, only the pauses between stimuli are known."""
    track = study.tracks[number]
    sounding = np.zeros(track.length(rate), bool)
    for clip in track.clips:
        sounding[first_sample(clip.onset, rate) : first_sample(clip.offset, rate)] = True
    if listen and study.has_audio:
        audio = study.render(track, _AUDIO_RATE)
        starts = np.minimum(np.arange(len(sounding)) * _AUDIO_RATE // rate, len(audio) - 1)
        energy = np.add.reduceat(np.square(audio, out=audio), starts.astype(int))
        sounding &= energy > _QUIET * _AUDIO_RATE / rate
    speech = np.ones_like(sounding)
    for start, stop in spans(~sounding):
        if stop - start >= first_sample(_PAUSE, rate):
            speech[start : stop + first_sample(_AFTER, rate)] = False
    return speech
