"""Section `source_spaces.<name>` of the settings."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from heschl.core.params import InStudy, Settings, listed


class Ball(Settings):
    centre: list[float] = Field(min_length=3, max_length=3)  # mm, MNI
    radius: float = Field(gt=0)  # mm


Region = Annotated[list[InStudy | Ball], BeforeValidator(listed), Field(min_length=1)]


class SpaceSettings(Settings):
    spacing: (
        Annotated[float, Field(ge=4, le=30)]
        | Annotated[str, Field(pattern=r"^(ico[2-5]|oct[3-6])$")]
    ) = 10
    anatomy: InStudy | None = None
    template: str = "fsaverage"
    inverse: InStudy | None = None
    noise: InStudy | None = None
    method: Literal["MNE", "dSPM", "sLORETA", "eLORETA"] = "sLORETA"
    snr: float = Field(3, gt=0)
    atlas: str = "aparc"
    regions: dict[str, Region] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if isinstance(self.spacing, str) and self.anatomy is None:
            raise ValueError("A surface needs FreeSurfer's folder of subjects. Name it in anatomy")
        if self.inverse and self.noise:
            raise ValueError("An inverse operator has its own noise covariance. Remove noise")
        if self.inverse and "{listener}" not in self.inverse:
            raise ValueError("Put {listener} in inverse, where each listener's label goes")
        return self
