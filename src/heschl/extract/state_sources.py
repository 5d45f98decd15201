"""A source of machine states other than the GMM-HMM: a network's whole layer, or features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.core.params import Params
from heschl.extract import look_ahead, pretrained
from heschl.extract.settings import LocalSettings
from heschl.extract.state_settings import StateSettings
from heschl.formats.features import open_features
from heschl.formats.soundtracks import Soundtracks
from heschl.nets import checkpoint
from heschl.nets.device import choose_device
from heschl.nets.settings import NetSettings


@dataclass(frozen=True)
class Source:
    values: Callable[[int], NDArray]  # from a soundtrack's number to (frames, columns)
    rate: float
    start: float  # the time of the first frame
    facts: dict[str, Any] = field(default_factory=dict)


def features(name: str, study: Soundtracks) -> Source:
    with open_features(paths.features(name), study.digest) as file:
        if len(file.sets) != 1:
            raise InputError(
                f"{name} gives {len(file.sets)} predictors in this study, and RSA takes one. "
                "Choose another as states.source."
            )
        (item,) = file.sets

    def values(track: int) -> NDArray:
        with open_features(paths.features(name), study.digest) as file:
            return file.values(item.name, track)

    return Source(values, item.rate, item.start, {"description": f"the features of {name}"})


def network(params: Params, section: str, settings: StateSettings, study: Soundtracks) -> Source:
    """The last layer unless the settings name one, and of several seeds the first."""
    name = settings.source
    model = _load(params, section, name, settings.trained, study)
    ahead = look_ahead.measure(model)
    layer = list(ahead)[-1] if settings.layer is None else f"layer{settings.layer}"
    if layer not in ahead:
        raise InputError(
            f"states.layer is {settings.layer}, which {name} lacks. {suggest('', ahead)}"
        )

    if section == "pretrained_local":
        # DVC sees this network change only through its features, which later weights do not move.
        kept = params.section(f"{section}.{name}", LocalSettings).layers
        if kept and max(kept) < int(layer.removeprefix("layer")):
            raise InputError(
                f"{section}.{name}.layers is {kept}, so DVC would miss new weights in {layer}, "
                "which RSA takes. Add that layer there, or lower states.layer."
            )

    def values(track: int) -> NDArray:
        audio = study.render(study.tracks[track], model.audio_rate)
        return np.concatenate([chunk[layer].numpy() for chunk in model.listen(audio, track)])

    kind = "network" if settings.trained else "untrained network"
    facts = {"description": f"{layer} of the {kind} {name}", "look_ahead": ahead[layer]}
    return Source(values, model.frame_rate, model.first_frame, facts)


def _load(
    params: Params, section: str, name: str, trained: bool, study: Soundtracks
) -> look_ahead.Model:
    if section == "models":
        key = f"{section}.{name}"
        path = paths.checkpoint(name, params.value(f"{key}.seeds")[0], trained)
        architecture = params.section(f"{key}.net", NetSettings).architecture
        return checkpoint.load(path, architecture).to(choose_device())
    settings = pretrained.read_settings(params, section, name)
    spec = pretrained.create_model_spec(settings, trained)
    if section == "pretrained" and paths.features(name).exists():
        # The features stand for the weights in `dvc.lock`, and the revision may have moved since.
        with open_features(paths.features(name), study.digest) as file:
            spec = replace(spec, revision=file.sets[0].definition["commit"])
    return pretrained.load_model(spec)
