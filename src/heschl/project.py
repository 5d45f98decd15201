"""Checking the whole settings file, so that the first stage to run reports any mistake in it.

This can only refuse, never change an output, so it is not among the deps of any stage.
"""

import re

from heschl.compare.settings import ContrastSettings, StatisticsSettings
from heschl.core.errors import InputError, Problems, suggest
from heschl.core.names import ANALYSES, BASELINE, DEFAULT_CORPUS, SECTIONS, SENSORS, TWIN
from heschl.core.params import Params, Settings
from heschl.corpus.settings import CorpusSettings
from heschl.epochs.settings import EpochSettings
from heschl.extract.settings import (
    AcousticSettings,
    AnnotationSettings,
    ArraySettings,
    HubSettings,
    LayerSettings,
    LocalSettings,
)
from heschl.extract.state_settings import GmmSettings, state_settings
from heschl.localise.settings import SpaceSettings
from heschl.nets.settings import NetSettings
from heschl.rsa.settings import KINDS, SourceRsaSettings
from heschl.simulate.settings import SimulateSettings
from heschl.study.settings import LinkedSettings, StudySettings
from heschl.train.settings import TrainSettings
from heschl.trf.lags import lag_samples
from heschl.trf.settings import PartitionSettings, TrfSettings

SINGLE: dict[str, type[Settings]] = {
    "study": StudySettings,
    "corpus": CorpusSettings,
    "trf": TrfSettings,
    "statistics": StatisticsSettings,
    "epochs": EpochSettings,
    "simulate": SimulateSettings,
}
MODEL: dict[str, type[Settings]] = {
    "net": NetSettings,
    "train": TrainSettings,
    "extract": LayerSettings,
}
ENTRIES: dict[str, type[Settings]] = {
    "corpora": CorpusSettings,
    "acoustics": AcousticSettings,
    "annotations": AnnotationSettings,
    "arrays": ArraySettings,
    "pretrained": HubSettings,
    "pretrained_local": LocalSettings,
    "gmm": GmmSettings,
    **KINDS,
    "linked": LinkedSettings,
    "source_spaces": SpaceSettings,
    "contrasts": ContrastSettings,
    "partitions": PartitionSettings,
}
# Sections whose entries must differ in name, and the names that Heschl keeps for itself there.
_RESERVED: dict[tuple[str, ...], str] = {
    SECTIONS: f".*{TWIN}",
    ("corpora",): DEFAULT_CORPUS,
    ("source_spaces",): SENSORS,
    ("regions",): "",
    ("linked",): "",
    ("contrasts",): "",
    ("partitions",): "",
    ANALYSES: "",
}


def load() -> Params:
    params, problems = Params(), Problems()
    _known_keys(params, "", [*SINGLE, *ENTRIES, "models", "regions"])
    for sections, reserved in _RESERVED.items():
        _check_names(params, sections, reserved)
    for key, kind in SINGLE.items():
        with problems:
            params.section(key, kind)
    for section, kind in ENTRIES.items():
        for name in params.names(section):
            with problems:
                params.section(f"{section}.{name}", kind)
    for name in params.names("models"):
        with problems:
            _check_model(params, f"models.{name}")
    if BASELINE not in [*params.names("acoustics"), *params.names("arrays")]:
        problems.add(
            f"{params.path} has no baseline. Name one entry of acoustics or arrays {BASELINE!r}."
        )
    problems.refuse()

    for name in params.names("source_spaces"):
        if params.section(key := f"source_spaces.{name}", SpaceSettings).regions:
            _check_names(params, (f"{key}.regions",), "")
    study, trf = params.section("study", StudySettings), params.section("trf", TrfSettings)
    params.value("study.rate")  # DVC follows it by name, so it has no default
    lag_samples(study.rate, trf.tmin, trf.tmax)
    for section in SECTIONS:
        if (
            study.audio is None
            and section not in ("arrays", "annotations")
            and params.names(section)
        ):
            raise InputError(
                f"{params.path}: study.audio is null, but {section} needs audio. "
                f"Write `{section}: {{}}` and give the predictors under arrays."
            )
    for section in ANALYSES:
        for name in params.names(section):
            _check_analysis(params, section, name)
    return params


def _check_analysis(params: Params, section: str, name: str) -> None:
    settings = params.section(key := f"{section}.{name}", KINDS[section])
    epochs = params.section("epochs", EpochSettings)
    settings.require_within(key, state_settings(params, key).duration, epochs.tmin, epochs.tmax)
    if isinstance(settings, SourceRsaSettings):
        section_of(params, settings.space, ("source_spaces",))


def _check_model(params: Params, key: str) -> None:
    _known_keys(params, key, [*MODEL, "corpus", "seeds"])
    for part, kind in MODEL.items():
        params.section(f"{key}.{part}", kind)
    net = params.section(f"{key}.net", NetSettings)
    corpus, corpora = params.value(f"{key}.corpus"), [DEFAULT_CORPUS, *params.names("corpora")]
    seeds = params.value(f"{key}.seeds")
    whole = isinstance(seeds, list) and all(type(s) is int and 0 <= s < 2**32 for s in seeds)
    competitor = params.section(f"{key}.train", TrainSettings).competitor
    layers = params.section(f"{key}.extract", LayerSettings).layers or []
    if corpus not in corpora:
        problem = f"corpus is {corpus!r}. {suggest(str(corpus), corpora)}"
    elif not whole or not seeds or len(set(seeds)) < len(seeds):
        problem = f"seeds is {seeds!r}. List different whole numbers, such as [0, 1]."
    elif competitor != 1 and net.output != "localist":
        problem = f"train.competitor is {competitor:g}, which needs localist output. Set it to 1."
    elif not all(1 <= layer <= len(net.layers) for layer in layers):
        problem = f"extract.layers is {layers}. Choose from 1 to {len(net.layers)}."
    else:
        return
    raise InputError(f"{params.path}: {key}.{problem}")


def section_of(params: Params, source: str, among: tuple[str, ...] = SECTIONS) -> str:
    sections = {name: section for section in among for name in params.names(section)}
    if source not in sections:
        where = " or ".join(among)
        raise InputError(f"{params.path} has no {source!r} in {where}. {suggest(source, sections)}")
    return sections[source]


def _known_keys(params: Params, section: str, known: list[str]) -> None:
    for name in params.names(section):
        if name not in known:
            key = f"{section}.{name}".lstrip(".")
            raise InputError(f"{params.path}: {key} is not a setting. {suggest(str(name), known)}")


def _check_names(params: Params, sections: tuple[str, ...], reserved: str) -> None:
    seen: dict[str, str] = {}
    for section in sections:
        for name in params.names(section):
            key = f"{section}.{name}"
            # The name goes into a command line, a file name and a spreadsheet.
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
                raise InputError(
                    f"{params.path}: {key} cannot be a name. "
                    "Start with a letter, and use only letters, digits, _ and -."
                )
            if re.fullmatch(reserved, name, re.IGNORECASE):
                raise InputError(
                    f"{params.path}: {key} is a name that Heschl uses itself. Rename it."
                )
            if seen.setdefault(name.casefold(), key) != key:
                raise InputError(
                    f"{params.path}: {key} clashes with {seen[name.casefold()]}. Rename it."
                )
