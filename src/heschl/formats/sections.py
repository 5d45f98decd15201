"""A section of the report: a folder of SVG figures and CSV tables, and what to say about them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from math import floor, inf, log10
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heschl.core.errors import InputError
from heschl.core.files import atomic, write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series

VERSION = 1
DIGITS = 7  # significant ones, in tables and metrics
_INDEX = "section.json"
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "heschl",  # or its identifiers are random
    "svg.fonttype": "none",
    "text.parse_math": False,  # a feature may be called $x$
}


def write_frame(path: Path, frame: DataFrame, simulated: bool) -> None:
    """Write a tidy table whose text no spreadsheet takes for a formula."""
    frame = frame.assign(data="simulated" if simulated else "recorded")
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        risky = [t for t in frame[column].unique() if str(t).lstrip().startswith(tuple("=+-@"))]
        frame[column] = frame[column].replace({text: f"'{text}" for text in risky})
    with atomic(path) as draft:
        frame.to_csv(draft, index=False, float_format=f"%.{DIGITS}g", lineterminator="\n")


class Section:
    def __init__(self, folder: Path, simulated: bool) -> None:
        self._folder, self._simulated = folder, simulated
        self.blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self.blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        if self._simulated:
            figure.text(0, 0, "Simulated listeners", color="#b2182b", va="top")
        options = {"dpi": 150, "metadata": {"Date": None}, "bbox_inches": "tight"}
        figure.savefig(self._folder / f"{name}.svg", **options)  # type: ignore[arg-type]
        self.blocks.append({"kind": "figure", "file": f"{name}.svg", "text": caption})

    def data(self, name: str, frame: DataFrame) -> None:
        """A table that is saved and not shown."""
        write_frame(self._folder / f"{name}.csv", frame, self._simulated)

    def table(self, name: str, frame: DataFrame, caption: str, kind: str = "table") -> None:
        """Other tables link to the rows of one whose `kind` is `definitions`, by its first cell."""
        self.data(name, frame)
        shown = frame.dropna(axis=1, how="all").infer_objects()
        self.blocks.append(
            {
                "kind": kind,
                "file": f"{name}.csv",
                "text": caption,
                "columns": list(shown),
                "numeric": [column in shown.select_dtypes("number") for column in shown],
                "rows": list(zip(*(_cells(shown[column]) for column in shown), strict=True)),
            }
        )


def _cells(column: Series) -> list[str]:
    """Numbers get the decimals that give the largest three significant digits."""
    style = ""
    if str(column.name).split("_")[-1] == "p":
        style = ".3g"
    elif column.dtype.kind == "f":
        largest = column.abs().replace(inf, 0).max()
        style = f".{min(9, max(0, 2 - floor(log10(largest * 0.999 or 1))))}f"
    return ["" if gap else format(v, style) for v, gap in zip(column, column.isna(), strict=True)]


@contextmanager
def write_section(folder: Path, title: str, simulated: bool) -> Iterator[Section]:
    """Figures that are made inside the block take the report's style."""
    import matplotlib

    with atomic(folder) as draft, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        draft.mkdir()
        yield (section := Section(draft, simulated))
        content = {"title": title, "simulated": simulated, "blocks": section.blocks}
        write_json(draft / _INDEX, {"version": VERSION} | content)


def read_section(folder: Path) -> dict[str, Any]:
    try:
        section = json.loads((folder / _INDEX).read_bytes())
    except OSError, ValueError:
        raise InputError(f"{folder / _INDEX} is missing or damaged. Run `dvc repro`.") from None
    if section["version"] > VERSION:
        raise InputError(f"{folder} has format version {section['version']}. Upgrade Heschl.")
    return section
