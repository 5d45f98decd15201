"""Sections `rsa.<name>` and `rsa_sources.<name>` of the settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from heschl.core.errors import InputError
from heschl.core.params import Settings

Lag = Annotated[float, Field(ge=-0.5, le=1, multiple_of=0.01)]


class RsaSettings(Settings):
    states: dict[str, Any]  # which the stage `states` reads
    radius_mm: float = Field(50, ge=0, le=300)
    window: float = Field(0.06, ge=0.02, le=1, multiple_of=0.01)
    step: float = Field(0.01, ge=0.01, le=1, multiple_of=0.01)
    lags: list[Lag] = Field([0.1], min_length=1)
    sweep: list[Lag] = Field([0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3])
    covariates: list[Literal["presentation", "acoustics"]] = Field(["presentation"])
    permutations: int = Field(1000, ge=19, le=100_000)
    relabel: Literal["auto", "shuffle", "shift"] = "auto"
    correction: Literal["family-wise", "pooled"] = "family-wise"
    alpha: float = Field(0.05, gt=0, le=0.5)
    seed: int = Field(0, ge=0)

    @field_validator("radius_mm")
    @classmethod
    def _not_metres(cls, value: float) -> float:
        if 0 < value < 1:
            raise ValueError("Give millimetres, such as 20, or 0 for each point by itself")
        return value

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if self.alpha * (self.permutations + 1) < 1:
            raise ValueError(
                f"alpha is {self.alpha:g}, which {self.permutations} permutations cannot reach. "
                "Raise either"
            )
        return self

    def require_within(self, key: str, duration: float, tmin: float, tmax: float) -> None:
        """Refuse windows beyond `duration` seconds of machine states, or beyond the epochs."""
        if self.window > duration:
            raise InputError(
                f"{key}.window is {self.window:g} s, longer than states.duration. Shorten it."
            )
        for name, lags in (("lags", self.lags), ("sweep", self.sweep)):
            for lag in lags:
                if not tmin - 1e-9 <= lag <= tmax - duration + 1e-9:
                    raise InputError(
                        f"{key}.{name} has {lag:g} s, which needs epochs from {lag:g} to "
                        f"{lag + duration:g} s. Widen epochs.tmin and epochs.tmax, or change it."
                    )


class SourceRsaSettings(RsaSettings):
    space: str
    regions: list[str] | None = Field(None, min_length=1)
    radius_mm: float = Field(20, ge=0, le=300)


KINDS: dict[str, type[RsaSettings]] = {"rsa": RsaSettings, "rsa_sources": SourceRsaSettings}
