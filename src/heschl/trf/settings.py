"""Sections `trf` and `partitions` of the settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from heschl.core.params import Settings

# In units of the Gram matrix's mean diagonal. Its largest eigenvalue is at most the number
# of weights, and in practice far less, so the top of the grid lies on the upper plateau.
RELATIVE_LAMBDAS = tuple(10.0**power for power in range(-5, 6))


class TrfSettings(Settings):
    estimator: Literal["ridge", "boosting"] = "ridge"
    tmin: float = Field(-0.1, ge=-0.5, le=0)
    tmax: float = Field(1.0, ge=0.05, le=2)
    folds: int = Field(4, ge=2, le=20)
    lambdas: list[Annotated[float, Field(ge=0)]] = Field(
        list(RELATIVE_LAMBDAS), min_length=1, max_length=100
    )
    shifts: int = Field(39, ge=0, le=9999)
    null_for: Literal["auto", "baseline", "all"] = "auto"


class PartitionSettings(Settings):
    first: str
    second: str

    @model_validator(mode="after")
    def _different(self) -> Self:
        if self.first == self.second:
            raise ValueError(f"It names {self.first!r} twice. Give two different predictors")
        return self
