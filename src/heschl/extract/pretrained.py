"""Features from a pretrained encoder, by its name on the Hugging Face hub or from a folder."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from threading import Lock
from uuid import UUID, uuid4

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.names import TWIN
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.extract.layers import extract_layers
from heschl.extract.settings import HubSettings, LocalSettings
from heschl.formats.features import write_features
from heschl.formats.soundtracks import open_soundtracks
from heschl.nets.device import choose_device
from heschl.pretrained.families import load_encoder
from heschl.pretrained.windows import FullContext, Trailing

_LOADING = Lock()  # the twin's weights come from the one random generator of the process


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `load_model`, which are also its cache key."""

    source: str
    revision: str | None
    trained: bool
    context: str
    window: float
    stride: float
    # A worker may outlive a change to the model's files, so no two extractions share a model.
    extraction_id: UUID = field(default_factory=uuid4)


def run(params: Params, model: str, section: str = "pretrained") -> None:
    settings = read_settings(params, section, model)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        write_features(paths.features(model), study.digest) as out,
        workers() as pool,
    ):
        for trained in (True, False)[: 1 + settings.untrained_twin]:
            spec = create_model_spec(settings, trained)
            commit = load_model(spec).encoder.commit
            definition = settings.model_dump(include={"name", "context", "window", "stride"})
            definition |= {"model": model, "trained": trained, "commit": commit}
            definition |= {"position_code": "removed"}
            name = model if trained else model + TWIN
            load = partial(_load_at_commit, spec, commit)
            extract_layers(load, name, definition, settings, study, out, pool)


def read_settings(params: Params, section: str, model: str) -> HubSettings | LocalSettings:
    if section == "pretrained":
        return params.section(f"{section}.{model}", HubSettings)
    return params.section(f"{section}.{model}", LocalSettings)


def create_model_spec(settings: HubSettings | LocalSettings, trained: bool) -> ModelSpec:
    if isinstance(settings, HubSettings):
        source, revision = settings.name, settings.revision
    else:
        source, revision = str(settings.path.absolute()), None
    return ModelSpec(source, revision, trained, settings.context, settings.window, settings.stride)


@lru_cache(maxsize=1)
def load_model(spec: ModelSpec) -> FullContext | Trailing:
    """Load the encoder and measure its position codes, once for each process and `spec`."""
    encoder = load_encoder(spec.source, spec.revision, spec.trained, choose_device())
    if spec.context == "full":
        return FullContext(encoder)
    return Trailing(encoder, spec.window, spec.stride)


def _load_at_commit(spec: ModelSpec, commit: str | None) -> FullContext | Trailing:
    with _LOADING:
        model = load_model(spec)
    if (worker_commit := model.encoder.commit) != commit:
        raise InputError(
            f"A worker found commit {worker_commit} of {spec.source}, and this machine {commit}. "
            "Name one as its revision."
        )
    return model
