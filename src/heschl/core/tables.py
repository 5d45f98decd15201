"""Reading tables as people save them. Every cell stays text: `01` is not 1, `null` is a word."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from heschl.core.errors import InputError, suggest
from heschl.core.missing_cells import MISSING_MARKERS, MissingCell, mark_missing_cells


@dataclass(frozen=True)
class Row:
    where: str  # file and line, for messages
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """Return the cell, or "" if `column` is absent or holds a missing-value marker."""
        text = self.cells.get(column.casefold(), "")
        return "" if text in MISSING_MARKERS or type(text) is MissingCell else text

    def number(self, column: str) -> float:
        try:
            if math.isfinite(value := float(self[column])):
                return value
        except ValueError:
            pass
        text = self.cells.get(column.casefold(), "")
        raise InputError(f"{self.where}: {column} is {text!r}. Write a number, such as 1.25.")


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.") from None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not empty, after its place for messages."""
    for number, line in enumerate(_lines(path), 1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def read_table(path: Path, required: Sequence[str | tuple[str, ...]]) -> list[Row]:
    """Read the rows below the first line that names every `required` column.

    A tuple in `required` lists alternative names for one column, the preferred name first.
    """
    text = "".join(_lines(path))
    columns = [(column,) if isinstance(column, str) else column for column in required]
    name_sets = [{name.casefold() for name in names} for names in columns]
    nearest_header: list[str] = []
    missing_names = [names[0] for names in columns]
    for separator in "\t,;":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path}: {error}. Look for a quotation mark left open.") from None
        for i, (_, cells) in enumerate(lines):
            header = [cell.casefold() for cell in cells]
            absent_names = [
                names[0]
                for names, name_set in zip(columns, name_sets, strict=True)
                if name_set.isdisjoint(header)
            ]
            if not absent_names:
                return _rows(path, header, lines[i + 1 :], separator)
            if len(absent_names) < len(missing_names):
                nearest_header, missing_names = header, absent_names
    if nearest_header:
        hint = suggest(missing_names[0], nearest_header)
    else:
        hint = f"Add the header {', '.join(missing_names)}."
    raise InputError(f"{path} has no column {missing_names[0]!r}. {hint}")


def _rows(
    path: Path, header: list[str], lines: list[tuple[int, list[str]]], separator: str
) -> list[Row]:
    for name in header:
        if name and header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Rename one.")
    rows = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{where} has {len(cells)} cells and the header {len(header)}. "
                f"Quote any cell that contains {separator!r}."
            )
        if any("\n" in cell and separator in cell for cell in cells):
            raise InputError(
                f"{where} ends a cell that holds other rows. Close its quotation mark."
            )
        if any(cells) and [cell.casefold() for cell in cells] != header:
            rows.append(Row(where, dict(zip(header, cells, strict=False))))
    mark_missing_cells([row.cells for row in rows])
    return rows
