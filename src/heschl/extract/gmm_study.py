"""The GMM-HMM as it hears one study."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from heschl.core.console import progress
from heschl.core.errors import InputError
from heschl.formats.soundtracks import Soundtracks
from heschl.gmm import sphinx
from heschl.gmm.files import read_model
from heschl.gmm.likelihoods import Mixtures, observations

_TOKENS = 500  # words on which the accuracy is measured, spread evenly over the study


class StudyGmm:
    """All frames lose one cepstral mean, that of the study's sounds.

    An utterance's own mean, which pocketsphinx takes off, would tell each frame of its future.
    """

    def __init__(self, study: Soundtracks) -> None:
        if not study.has_audio:
            raise InputError("The GMM-HMM needs audio, but study.audio is null. Choose arrays.")
        model = read_model(sphinx.model_folder())
        self._study, self.phones, self.mixtures = study, model.phones, Mixtures(model)
        self.cepstra, sounding = [], []
        for i, track in enumerate(progress(study.tracks, "Cepstra")):
            self.cepstra.append(sphinx.cepstra(study.render(track, sphinx.AUDIO_RATE), i))
            for clip in track.clips:
                sounding.append(self.cepstra[i][frame_at(clip.onset) : frame_at(clip.offset)])
        self.mean = np.concatenate(sounding).mean(0, float)

    def observe(self, cepstra: NDArray) -> NDArray[np.float64]:
        return observations(cepstra - self.mean)

    def word_accuracy(self) -> dict[str, float]:
        """Each word is cut out, and told from the study's other words without a language model."""
        tracks = self._study.tracks
        words = [(i, w) for i, track in enumerate(tracks) for w in track.words if w.duration]
        chosen = np.linspace(0, len(words) - 1, min(_TOKENS, len(words))).round().astype(int)

        def tokens() -> Iterator[tuple[str, NDArray]]:
            for i, own in groupby((words[k] for k in chosen), lambda pair: pair[0]):
                audio = self._study.render(tracks[i], rate := sphinx.AUDIO_RATE)
                for _, word in own:
                    first, last = (
                        round(t * rate) for t in (word.onset, word.onset + word.duration)
                    )
                    yield word.label.casefold(), audio[first:last]

        vocabulary = sorted({word.label.casefold() for _, word in words})
        right = sphinx.recognise(tokens(), vocabulary, self.mean)
        counts = {"words_tested": len(right), "words_unknown": len(chosen) - len(right)}
        return {"word_accuracy": float(np.mean(right)), **counts} if right else {**counts}


def frame_at(time: float) -> int:
    """The frame whose window is most nearly centred on a time."""
    return round((time - sphinx.WINDOW / 2) * sphinx.FRAME_RATE)
