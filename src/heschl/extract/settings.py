"""The settings of each kind of source, and section `models.<name>.extract`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from heschl.core.params import Location, Settings


class AcousticSettings(Settings):
    bands: int = Field(8, ge=1, le=256)
    edges: bool = True
    word_onsets: bool = True
    phone_onsets: bool = True


class AnnotationSettings(Settings):
    level: Literal["words", "phones"]
    onsets: bool = True
    features: bool = False
    columns: list[str] = Field(default_factory=list)
    missing: Literal["refuse", "zero", "mean"] = "refuse"

    @model_validator(mode="after")
    def _something(self) -> Self:
        if self.features and self.level != "phones":
            raise ValueError("Only phones have features. Set level to phones")
        if not (self.onsets or self.features or self.columns):
            raise ValueError("It has no feature. Turn on onsets or features, or name columns")
        return self


class ArraySettings(Settings):
    path: Location
    rate: float = Field(gt=0, le=96_000)
    silence: float | list[float]
    start: float = Field(0, ge=-1, le=1)
    transform: Literal["none", "onsets"] = "none"


class LayerSettings(Settings):
    layers: list[int] | None = Field(None, min_length=1)
    reductions: list[Literal["magnitude_change", "kmeans", "pca", "random", "none"]] = Field(
        ["magnitude_change"], min_length=1
    )
    components: int = Field(8, ge=1)
    clusters: int = Field(8, ge=1)
    untrained_twin: bool = True

    @field_validator("layers", "reductions")
    @classmethod
    def _once_each(cls, value: list | None) -> list | None:
        return value and list(dict.fromkeys(value))


class PretrainedSettings(LayerSettings):
    context: Literal["trailing", "full"] = "trailing"
    window: float = Field(2.0, ge=0.1, le=29)
    stride: float = Field(0.1, ge=0.02, le=1)


class HubSettings(PretrainedSettings):
    name: str
    revision: str | None = None

    @field_validator("name")
    @classmethod
    def _no_folder(cls, value: str) -> str:
        if Path(value).exists():
            raise ValueError("Give a folder as `path` under pretrained_local, where DVC watches it")
        return value


class LocalSettings(PretrainedSettings):
    path: Location
