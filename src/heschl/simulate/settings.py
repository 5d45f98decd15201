"""Section `simulate` of the settings."""

from pydantic import Field

from heschl.core.params import Location, Settings


class SimulateSettings(Settings):
    stimuli: Location
    listeners: int = Field(8, ge=1, le=200)
    snr_db: float = Field(-20, ge=-200, le=200)
    seed: int = Field(0, ge=0)
