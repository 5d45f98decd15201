"""Section `study` of the settings."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from heschl.core.errors import suggest
from heschl.core.params import InStudy, Location, Settings, listed
from heschl.dsp.shared_audio import MIN_MATCH_SECONDS
from heschl.study.presets import PRESETS

ENTITIES = ("listener", "session", "task", "run")
MIN_CARRIER_HIGHPASS = 30  # Hz; above it, a cortical response is mostly in the band's amplitude
# `params.yaml` comes with these written out, so their defaults there are nobody's choice.
_SHIPPED = ("task", "rows", "stimulus_column", "audio", "word_column", "transcripts")


def _texts(value: Any) -> Any:
    return [str(item) if type(item) in (int, float) else item for item in listed(value) or [None]]


def _marker_names(value: Any) -> Any:
    return _texts(value) if value else []


# For each column, the values that a row may have there.
RowFilter = dict[str, Annotated[list[str], BeforeValidator(_texts)]]
Kind = Literal["auto", "meg", "mag", "grad", "eeg", "ieeg", "ecog", "seeg", "dbs"]
TierKey = str | Annotated[int, Field(ge=1)]
Tier = TierKey | Annotated[list[TierKey], Field(min_length=1)] | None
Aggregate = Literal["sum", "product", "mean", "first", "last"]
Delay = Annotated[float, Field(ge=-2, le=2)]
Drift = Annotated[float, Field(ge=-20_000, le=20_000)]


def _placeholders(pattern: str | None) -> str | None:
    for name in re.findall(r"\{(.*?)\}", pattern or ""):
        if name not in ENTITIES:
            raise ValueError(f"{{{name}}} stands for nothing. {suggest(name, ENTITIES)[:-1]}")
    return pattern


class LogSettings(Settings):
    table: InStudy
    rows: RowFilter = Field(default_factory=dict)
    time_column: str | None = None
    time_unit: float = Field(1, gt=0)

    _pattern = field_validator("table")(_placeholders)


class StudySettings(Settings):
    root: Location
    preset: str | None = None
    # Which recordings
    recordings: InStudy | None = None
    listeners: list[str] | None = Field(None, min_length=1)
    task: list[str] | None = Field(None, min_length=1)
    exclude: list[str] = Field(default_factory=list)
    # What was played when
    events: InStudy | None = None
    onset_column: str = "onset"
    onset_unit: Literal["seconds", "samples"] = "seconds"
    onset_source: Literal["auto", "onset", "sample"] = "auto"
    edf_clock: Literal["elapsed", "stored"] | None = None
    ignored_markers: Annotated[list[str], BeforeValidator(_marker_names)] = Field(
        default_factory=list
    )
    rows: RowFilter = Field(default_factory=dict)
    log: LogSettings | None = None
    stimulus_column: str = "stim_file"
    rename: dict[str, str] = Field(default_factory=dict)
    audio: InStudy | None = "stimuli/{}"
    stereo_channel: Literal["auto", "mean"] | Annotated[int, Field(ge=1)] = "auto"
    min_shared_seconds: float | None = Field(MIN_MATCH_SECONDS, ge=MIN_MATCH_SECONDS)
    offset_column: str | None = None
    playback: Literal["auto", "whole", "duration", "to_next"] = "auto"
    partial: bool = False
    mix_sounds: bool = False
    # Timing
    delay: Delay | dict[str, Delay] = 0
    drift: Drift | dict[str, Drift] = 0
    audio_channel: str | None = "auto"
    audio_channel_lead: float = Field(0, ge=0, le=0.1)
    # Words and phones
    word_column: str | None = "word"
    word_rows: RowFilter = Field(default_factory=dict)
    phone_column: str | None = "phone"
    phone_rows: RowFilter = Field(default_factory=dict)
    transcripts: InStudy | None = None
    word_tier: Tier = None
    phone_tier: Tier = None
    word_table: InStudy | None = None
    phone_table: InStudy | None = None
    missing_labels: Annotated[list[str] | None, BeforeValidator(listed)] = None
    token_aggregates: dict[str, Aggregate] = Field(default_factory=dict)
    ambiguous_repeats: Literal["refuse", "merge"] = "refuse"
    # Signals
    channels: Annotated[list[Kind], BeforeValidator(listed)] = Field(["auto"], min_length=1)
    reference: Annotated[list[str] | None, BeforeValidator(listed)] = Field(None, min_length=1)
    projectors: bool = True
    rate: float = Field(50, ge=10, le=2000)
    highpass: float | None = Field(1, gt=0)
    lowpass: float | None = Field(20, gt=0)
    carrier: bool = False
    detrend: bool = True
    artefact_threshold: float | None = Field(30, ge=5)

    _patterns = field_validator("recordings", "events")(_placeholders)

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A preset fills the keys that the user has not set."""
        name = given.get("preset")
        if name is None:
            return given
        if str(name).casefold() not in PRESETS:
            raise ValueError(f"preset is {name!r}. {suggest(str(name), PRESETS)[:-1]}")
        filled = dict(given)
        for key, value in PRESETS[name.casefold()].items():
            default = cls.model_fields[key].get_default(call_default_factory=True)
            if key not in given or (key in _SHIPPED and given[key] == default):
                filled[key] = value
        return filled

    @field_validator("listeners", "task", mode="before")
    @classmethod
    def _labels(cls, value: Any) -> Any:
        if not all(isinstance(label, str) for label in listed(value) or []):
            raise ValueError('Put each label in quotes, as in ["01", "02"], so that it stays text')
        return value and [re.sub("^(sub|task)-", "", label) for label in listed(value)]

    @field_validator("delay", "drift", mode="before")
    @classmethod
    def _by_label(cls, value: Any) -> Any:
        if isinstance(value, dict) and not all(isinstance(label, str) for label in value):
            raise ValueError('Put each listener in quotes, as in {"01": 0.02}')
        return value

    @field_validator("audio")
    @classmethod
    def _named(cls, value: str | None) -> str | None:
        if value is not None and "{}" not in value:
            raise ValueError("Put {} where the stimulus's name goes, as in stimuli/{}.wav")
        return value

    @field_validator("recordings")
    @classmethod
    def _of_listeners(cls, value: str | None) -> str | None:
        if value is not None and "{listener}" not in value:
            raise ValueError("Put {listener} where the label goes, as in {listener}/story_raw.fif")
        return value

    @field_validator("rename")
    @classmethod
    def _expressions(cls, value: dict[str, str]) -> dict[str, str]:
        for pattern, replacement in value.items():
            try:
                re.sub(pattern, replacement, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"Mend the regular expression {pattern!r}: {error}") from None
        return value

    @model_validator(mode="after")
    def _band(self) -> Self:
        if self.lowpass and self.lowpass > self.rate / 2:
            raise ValueError(
                f"lowpass is {self.lowpass:g} Hz, above half the rate of {self.rate:g} Hz. "
                "Lower it or raise the rate"
            )
        top = self.lowpass or self.rate / 2
        if self.highpass and self.highpass >= top:
            raise ValueError(f"highpass is {self.highpass:g} Hz. Set it below {top:g} Hz")
        if self.highpass and self.highpass >= MIN_CARRIER_HIGHPASS and not self.carrier:
            raise ValueError(
                f"highpass is {self.highpass:g} Hz, so the response is a carrier: Heschl fits the "
                "band's waveform, and not its amplitude (power), as high gamma would need. Give "
                "recordings that hold the amplitude, or set study.highpass below "
                f"{MIN_CARRIER_HIGHPASS} Hz. For a frequency-following or brainstem response, set "
                "study.carrier to true"
            )
        if "auto" in self.channels and len(self.channels) > 1:
            raise ValueError("channels lists auto among types. Remove it")
        return self

    def is_default(self, key: str) -> bool:
        return bool(getattr(self, key) == StudySettings.model_fields[key].default)

    def of_listener(self, key: Literal["delay", "drift"], listener: str) -> float | None:
        """None if the values are given by listener, and this one has none."""
        value = getattr(self, key)
        return value.get(listener, value.get(f"sub-{listener}")) if type(value) is dict else value


class LinkedSettings(Settings):
    root: Location
    add: dict[InStudy, Location] = Field(default_factory=dict)
