"""Features from the GMM-HMM: how well each phone's triphones explain each frame."""

from collections.abc import Iterator
from functools import partial
from math import log
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heschl.core import paths
from heschl.core.files import write_json
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.extract.gmm_study import StudyGmm
from heschl.extract.layers import extract_layers
from heschl.extract.settings import LayerSettings
from heschl.extract.state_settings import GmmSettings
from heschl.formats.features import write_features
from heschl.formats.soundtracks import open_soundtracks
from heschl.gmm import sphinx
from heschl.gmm.files import read_model
from heschl.gmm.likelihoods import REACH, Mixtures, observations

_CHUNK = 1000  # frames


class Phones:
    """The GMM-HMM as a network of two layers, each with a unit for each phone and noise."""

    audio_rate = sphinx.AUDIO_RATE
    frame_rate: float = sphinx.FRAME_RATE
    first_frame = sphinx.WINDOW + REACH / sphinx.FRAME_RATE  # the end of all that it has heard

    def __init__(self, mean: np.ndarray) -> None:
        """`mean` is the study's mean cepstrum."""
        self._mean, self._mixtures = mean, Mixtures(read_model(sphinx.model_folder()))

    def listen(self, audio: np.ndarray, seed: int) -> Iterator[dict[str, Tensor]]:
        observed = observations(sphinx.cepstra(audio, seed) - self._mean)
        for first in range(0, len(observed), _CHUNK):
            states = self._mixtures(observed[first : first + _CHUNK])
            logs = torch.stack([own.logsumexp(1) - log(own.shape[1]) for own in states], dim=1)
            yield {"likelihoods": logs, "posteriors": logs.softmax(1)}


def run(params: Params, name: str) -> None:
    settings = LayerSettings(**params.section(f"gmm.{name}", GmmSettings).model_dump())
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        write_features(paths.features(name), study.digest) as out,
        workers() as pool,
    ):
        gmm = StudyGmm(study)
        accuracy: dict[str, Any] = gmm.word_accuracy()
        load, definition = partial(Phones, gmm.mean), {"model": name} | accuracy
        extract_layers(load, name, definition, settings, study, out, pool)
        write_json(paths.METRICS / "gmm" / f"{name}.json", accuracy)
