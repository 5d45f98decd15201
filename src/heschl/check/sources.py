"""Checking the sources of predictors against a study's plan, and finding how wide they are."""

from itertools import product

from heschl.check.networks import NetworkOutline, outline_networks
from heschl.core.errors import Problems, suggest
from heschl.core.params import Params
from heschl.extract import annotations, arrays
from heschl.extract.acoustic_columns import list_acoustic_columns
from heschl.extract.settings import (
    AcousticSettings,
    AnnotationSettings,
    ArraySettings,
)
from heschl.study.plan import Plan


def widths(params: Params, plan: Plan, problems: Problems, audio: bool) -> dict[str, int]:
    """The number of features of each source's widest predictor."""
    tracks, result = list(plan.tracks), {}
    for name in params.names("acoustics"):
        acoustic = params.section(f"acoustics.{name}", AcousticSettings)
        result[name] = len(list_acoustic_columns(acoustic, tracks))
    for name in params.names("annotations"):
        with problems:
            marked = params.section(key := f"annotations.{name}", AnnotationSettings)
            marks = [getattr(track, marked.level) for track in tracks]
            tables = [values[marked.level] for values in plan.tracks.values()]
            result[name] = len(
                annotations.heights_of(marks, tables, plan.phone_features, marked, key)[0]
            )
    for name in params.names("arrays"):
        with problems:
            own = params.section(key := f"arrays.{name}", ArraySettings)
            if not arrays.unused(params, own):
                result[name] = arrays.check_all(tracks, own, key, audio)
    outlines = outline_networks(params, problems)
    if all(outlines.values()):  # otherwise some predictors' names are unknown
        _validate_pairs(params, list(filter(None, outlines.values())), problems)
    return result | {name: outline.feature_count for name, outline in outlines.items() if outline}


def _validate_pairs(params: Params, outlines: list[NetworkOutline], problems: Problems) -> None:
    """Check that each contrast and each partition names two predictors that will exist."""
    predictors = {name for outline in outlines for name in outline.predictor_names}
    predictors |= {*params.names("acoustics"), *params.names("annotations")}
    for name in params.names("arrays"):
        if not arrays.unused(params, params.section(f"arrays.{name}", ArraySettings)):
            predictors.add(name)
    groups = {name for outline in outlines for name in outline.group_names}
    for section, valid_names in (("contrasts", predictors | groups), ("partitions", predictors)):
        for name, side in product(params.names(section), ("first", "second")):
            if (value := params.value(key := f"{section}.{name}.{side}")) not in valid_names:
                problems.add(
                    f"{params.path}: {key} is {value!r}, which is no predictor. "
                    f"{suggest(value, valid_names)}"
                )
