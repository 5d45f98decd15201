"""Sections `gmm.<name>` and `rsa.<name>.states` of the settings."""

from typing import Literal

from pydantic import Field

from heschl.core.errors import InputError, suggest
from heschl.core.names import SECTIONS
from heschl.core.params import Params, Settings

GMM = "gmm"  # as the source of machine states, the GMM-HMM, which needs no entry of its own
NETWORKS = ("models", "pretrained", "pretrained_local")  # sections of the settings


class GmmSettings(Settings):
    reductions: list[Literal["magnitude_change", "kmeans", "pca", "random", "none"]] = Field(
        ["pca"], min_length=1
    )
    components: int = Field(8, ge=1)
    clusters: int = Field(8, ge=1)


class StateSettings(Settings):
    source: str = GMM
    layer: int | None = Field(None, ge=0)
    trained: bool = True
    by_phone: bool | None = None
    duration: float = Field(0.27, ge=0.02, le=1, multiple_of=0.01)

    @property
    def phones(self) -> bool:
        """Whether each phone has a model of its own."""
        return self.source == GMM if self.by_phone is None else self.by_phone


def sections(params: Params) -> dict[str, str]:
    """The section of each source."""
    return {name: section for section in SECTIONS for name in params.names(section)}


def state_settings(params: Params, analysis: str) -> StateSettings:
    """Read `<analysis>.states`, and refuse what its source would have to ignore."""
    settings, known = params.section(key := f"{analysis}.states", StateSettings), sections(params)
    source, section = settings.source, known.get(settings.source, GMM)
    if source != GMM and source not in known:
        problem = f"source is {source!r}. {suggest(source, {GMM, *known})}"
    elif source == GMM and section != GMM:
        problem = f"source is {GMM!r}, which names the GMM-HMM. Rename {section}.{GMM}."
    elif source != GMM and section == GMM:
        problem = f"source is {source!r}, a reduction of the GMM-HMM. Write {GMM}."
    elif section not in NETWORKS and settings.layer is not None:
        problem = f"layer is {settings.layer}, but {source} is no network. Remove it."
    elif section not in NETWORKS and not settings.trained:
        problem = f"trained is false, but {source} has no untrained twin. Remove it."
    else:
        return settings
    raise InputError(f"{params.path}: {key}.{problem}")
