"""Sections `contrasts` and `statistics` of the settings."""

from typing import Literal

from pydantic import Field

from heschl.core.params import Settings


class ContrastSettings(Settings):
    first: str
    second: str
    score: Literal["unique_rho", "rho_cv"] = "unique_rho"


class StatisticsSettings(Settings):
    maps: Literal["cluster", "tfce"] = "cluster"
    permutations: int = Field(1024, ge=20, le=100_000)
