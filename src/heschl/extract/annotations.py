"""Words or phones as impulses: at their onsets, and scaled by their features and values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.core.params import Params
from heschl.dsp.impulses import impulses
from heschl.extract.settings import AnnotationSettings
from heschl.formats.annotations import UNAGGREGATED, open_annotations
from heschl.formats.features import FeatureSet, write_features
from heschl.formats.soundtracks import Mark, open_soundtracks

RATE = 1000  # Hz


def run(params: Params, name: str) -> None:
    key = f"annotations.{name}"
    settings = params.section(key, AnnotationSettings)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_annotations(paths.ANNOTATIONS, study.digest) as annotations,
    ):
        marks = [getattr(track, settings.level) for track in study.tracks]
        tables = [annotations.columns(i, settings.level) for i in range(len(marks))]
        features = annotations.phone_features
    columns, heights = heights_of(marks, tables, features, settings, key)
    item = FeatureSet(name, columns, RATE, 0.0, settings.model_dump())
    with write_features(paths.features(name), study.digest) as out:
        for i, track in enumerate(study.tracks):
            times = np.array([mark.onset for mark in marks[i]])
            out.add(item, i, impulses(times, heights[i], RATE, track.length(RATE)))


def heights_of(
    marks: Sequence[Sequence[Mark]],
    tables: Sequence[dict[str, NDArray]],
    features: list[str],
    settings: AnnotationSettings,
    key: str,
) -> tuple[list[str], list[NDArray]]:
    """Return the columns' names, and each soundtrack's (marks, columns)."""
    level, labels = settings.level, np.array([mark.label for own in marks for mark in own])
    if not len(labels):
        raise InputError(
            f"{key}.level is {level}, but the study has none. "
            f"Set study.{level[:-1]}_column or study.transcripts."
        )
    known = {column for table in tables for column in table}
    columns = {f"{level[:-1]}_onset": np.ones(len(labels))} if settings.onsets else {}
    for column in dict.fromkeys(
        [*features * settings.features, *map(str.casefold, settings.columns)]
    ):
        if column not in known:
            hint = suggest(column, known)
            raise InputError(f"{key}.columns: the {level} have no numbers in {column!r}. {hint}")
        values = np.concatenate(
            [t.get(column, np.full(len(m), np.nan)) for t, m in zip(tables, marks, strict=True)]
        )
        if (is_unaggregated := values == UNAGGREGATED).any():
            raise InputError(
                f"{key}: the {level} {_some(labels[is_unaggregated])} each have several rows in "
                f"study.transcripts or the events, and {column!r} differs between such rows. Set "
                f"study.token_aggregates to {{{column}: sum}}, or to product, mean, first or last."
            )
        if np.isinf(values).any():
            raise InputError(
                f"{key}: {column!r} of {_some(labels[np.isinf(values)])} is not a number such as "
                "1.25, or differs between two hearings of the same sound. Correct the tables."
            )
        missing = np.isnan(values)
        if missing.all() or (missing.any() and settings.missing == "refuse"):
            table = "study.phone_table" if level == "phones" else "study.word_table"
            raise InputError(
                f"{key}: there is no {column!r} for the {level} {_some(labels[missing])}. "
                f"Add it to their rows or to {table}, or set {key}.missing to zero or mean."
            )
        values[missing] = values[~missing].mean() if settings.missing == "mean" else 0
        columns[column] = values
    bounds = np.cumsum([len(own) for own in marks])[:-1]
    return list(columns), np.split(np.column_stack(list(columns.values())), bounds)


def _some(labels: NDArray) -> str:
    names = list(dict.fromkeys(labels.tolist()))
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" * (len(names) > 8))
