"""Features from the networks that the train stage made."""

import hashlib
import json
from functools import partial
from pathlib import Path

from heschl.core import paths
from heschl.core.names import TWIN
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.extract.layers import extract_layers
from heschl.extract.settings import LayerSettings
from heschl.formats.features import write_features
from heschl.formats.soundtracks import open_soundtracks
from heschl.nets import checkpoint
from heschl.nets.architecture_code import ArchitectureCode, find_architecture_code
from heschl.nets.device import choose_device
from heschl.nets.recogniser import Recogniser
from heschl.nets.settings import NetSettings


def run(params: Params, model: str) -> None:
    settings = params.section(f"models.{model}.extract", LayerSettings)
    net = params.section(f"models.{model}.net", NetSettings)
    seeds = params.value(f"models.{model}.seeds")
    architecture_code = find_architecture_code(net)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        write_features(paths.features(model), study.digest) as out,
        workers() as pool,
    ):
        for trained in (True, False)[: 1 + settings.untrained_twin]:
            for seed in seeds:
                path = paths.checkpoint(model, seed, trained)
                load = partial(_load, path, net.architecture, architecture_code)
                load()  # says what is wrong with a checkpoint before its facts are read
                name = model + TWIN * (not trained)
                scores = json.loads(paths.training(name).read_bytes())
                definition = {
                    "model": model,
                    "seed": seed,
                    "trained": trained,
                    "wer": scores.get(f"seed{seed}", scores)["wer"],
                    "net": net.model_dump(mode="json"),
                    "checkpoint": path.as_posix(),
                    "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
                }
                name += f"_seed{seed}" * (len(seeds) > 1)
                extract_layers(load, name, definition, settings, study, out, pool)


def _load(path: Path, architecture: str, architecture_code: ArchitectureCode) -> Recogniser:
    """Each task has a network of its own, since a user's module may keep state in itself."""
    architecture_code.prepare_import()
    return checkpoint.load(path, architecture).to(choose_device())
