"""Sections `corpus` and `corpora.<name>` of the settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from heschl.core.params import Location, Settings


class CorpusSettings(Settings):
    root: Location
    format: Literal["table", "librispeech", "words", "sphinx"] = "table"
    subsets: list[str] | None = Field(None, min_length=1)
    stereo_channel: Literal["auto", "mean"] | Annotated[int, Field(ge=1)] = "auto"
    hold_out: Literal["speakers", "tokens"] = "speakers"
    val: float = Field(0.1, gt=0, le=0.4)
    test: float = Field(0.1, gt=0, le=0.4)
    timings: Literal["none", "textgrid", "align"] = "none"
    dictionary: Location | None = None
    embeddings: Location | None = None

    @field_validator("dictionary", "embeddings")
    @classmethod
    def _inside(cls, value: Path | None) -> Path | None:
        if value and (value.anchor or ".." in value.parts):
            raise ValueError("Give a path inside the corpus's root, where DVC sees it change")
        return value
