"""Whether an event's row starts a stimulus, marks an artefact or marks a discontinuity."""

import os
import re

from heschl.core.errors import InputError
from heschl.core.files import locate
from heschl.core.tables import Row
from heschl.study import markers
from heschl.study.file_annotations import Annotation
from heschl.study.files import RunFile
from heschl.study.row_filters import passes
from heschl.study.settings import ENTITIES, StudySettings

_PLACEHOLDER = re.compile(r"\{(.*?)\}")


def is_artefact(row: Row, study: StudySettings) -> bool:
    kind = row["trial_type"]
    if re.match(r"BAD([_ /]|$)|EDGE[_ /]|[Bb]ad_", kind):
        return True
    # Other spellings, such as "badge" or "bad.wav", may name what the row plays.
    uses = ((study.stimulus_column, study.rows), (study.word_column or "", study.word_rows))
    return markers.is_bad(kind) and not any(
        row[column] and passes(row, rows) for column, rows in uses
    )


class RowClassifier:
    """Interprets the rows of one run by the study's settings."""

    def __init__(self, file: RunFile, study: StudySettings) -> None:
        self._file, self._study = file, study

    def get_label(self, row: Row) -> str:
        """Return the name of the stimulus in `row`, or "" if a cell that it needs is empty."""
        template = self._study.stimulus_column
        if "{" in template:
            names = _PLACEHOLDER.findall(template)
            cells = {name: row[name] or self._file.entities.get(name, "") for name in names}
            if not all(cells.values()):
                return ""
            label = _PLACEHOLDER.sub(lambda match: cells[match[1]], template)
        else:
            label = row[template]
        for pattern, replacement in self._study.rename.items():
            label = label and re.sub(pattern, replacement, label)
        return label

    def is_selected(self, row: Row) -> bool:
        """Whether `row` passes study.rows. It may still lack a label."""
        study = self._study
        if not passes(row, study.rows):
            return False
        # A stimulus that is marked BAD was still heard, unless the mark replaces its name.
        return not (study.stimulus_column.casefold() == "trial_type" and is_artefact(row, study))

    def is_stimulus(self, row: Row) -> bool:
        """Whether `row` is selected and has a label, or will take one from study.log."""
        if not self.is_selected(row) or not (self._study.log or self.get_label(row)):
            return False
        return self._find_marker_name(row) is None

    def split_markers(self, rows: list[Row]) -> tuple[list[Row], list[Annotation]]:
        """Return the rows that mark no discontinuity, and the markers in the others."""
        remaining_rows, annotations = [], []
        for row in rows:
            if name := self._find_marker_name(row):
                duration = markers.get_span_duration(row, name)
                annotations.append(Annotation(row.number("onset"), duration, name))
            else:
                remaining_rows.append(row)
        return remaining_rows, annotations

    def _find_marker_name(self, row: Row) -> str | None:
        """Return the name of the discontinuity that `row` marks, if any."""
        study = self._study
        column = markers.find_marker_column(row)
        if column is None or markers.is_ignored(row[column], study.ignored_markers):
            return None
        if markers.is_reserved_name(row[column]):
            return row[column]
        levels = ((study.word_column, study.word_rows), (study.phone_column, study.phone_rows))
        if any(name and row[name] and passes(row, row_filter) for name, row_filter in levels):
            is_word_column = column == (study.word_column or "").casefold() and not study.word_rows
            if is_word_column and row[column] == "boundary" and not markers.has_token_type(row):
                raise InputError(
                    f"{row.where}: 'boundary' may be a word or EEGLAB's discontinuity. Select the "
                    "words with study.word_rows, or list this name in study.ignored_markers."
                )
            return None
        if passes(row, study.rows) and self._has_stimulus_name(row, column):
            return None
        return row[column]

    def _has_stimulus_name(self, row: Row, column: str) -> bool:
        """Whether `row` starts a stimulus, although `column` has a discontinuity's name."""
        study = self._study
        if column in map(str.casefold, study.rows):
            return True
        label, template = self.get_label(row), study.stimulus_column.casefold()
        label_columns = set(_PLACEHOLDER.findall(template) or [template]) - set(ENTITIES)
        if not label or not label_columns:
            return False
        if label_columns.isdisjoint(markers.NAME_COLUMNS):
            return True
        if study.audio:
            return os.path.lexists(locate(study.root, study.audio.replace("{}", label)))
        if row["duration"].casefold() not in ("", "nan") and row.number("duration") > 0:
            raise InputError(
                f"{row.where}: {row[column]!r} may be a stimulus or a discontinuity. Select the "
                "stimuli with study.rows, or list this name in study.ignored_markers."
            )
        return False
