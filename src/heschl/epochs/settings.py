"""Section `epochs` of the settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from heschl.core.errors import InputError
from heschl.core.params import Params, Settings
from heschl.study.settings import MIN_CARRIER_HIGHPASS, StudySettings

MIN_ITEMS, MAX_ITEMS = 20, 1200


class EpochSettings(Settings):
    items: Literal["words", "stimuli"] = "words"
    most_frequent: int | None = Field(None, ge=MIN_ITEMS, le=MAX_ITEMS)
    tmin: float = Field(0, ge=-0.5, le=0, multiple_of=0.01)
    tmax: float = Field(0.6, gt=0, le=2, multiple_of=0.01)
    rate: int | None = Field(None, ge=100, le=2000, multiple_of=100)
    highpass: float | None = Field(1, gt=0, lt=50)
    lowpass: float | None = Field(40, gt=0)

    @model_validator(mode="after")
    def _band(self) -> Self:
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise ValueError(f"highpass is {self.highpass:g} Hz. Set it below lowpass")
        return self


def read_epoch_settings(params: Params, study: StudySettings) -> EpochSettings:
    """Return the section `epochs`, whose pass band needs `study.carrier` as the study's does."""
    settings = params.section("epochs", EpochSettings)
    if settings.highpass and settings.highpass >= MIN_CARRIER_HIGHPASS and not study.carrier:
        raise InputError(
            f"epochs.highpass is {settings.highpass:g} Hz, so the epochs hold a carrier and not "
            f"the band's amplitude. Set it below {MIN_CARRIER_HIGHPASS} Hz, or set study.carrier "
            "to true to analyse the waveform."
        )
    return settings
