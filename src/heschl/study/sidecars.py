"""BIDS file names, and the sidecar files that apply to a recording by inheritance."""

import json
import os
import re
from pathlib import Path
from typing import Any

from heschl.core.errors import InputError

DATATYPES = ("meg", "eeg", "ieeg")
Entities = dict[str, str]


def parse_entities(path: Path) -> Entities:
    """Return the key-value pairs in a file name, with the values as written."""
    pairs = re.findall(r"(?:^|_)([A-Za-z]+)-([^_]+)", path.stem)
    return {key.casefold(): value for key, value in pairs}


def normalise_label(label: str) -> str:
    """Make labels equal that differ only in letter case or zero padding."""
    return str(int(label)) if label.isdecimal() else label.casefold()


def parse_normalised_entities(path: Path) -> Entities:
    """Normalise only the case of `sub`, because sub-1 and sub-01 can be two listeners."""
    return {
        key: value.casefold() if key == "sub" else normalise_label(value)
        for key, value in parse_entities(path).items()
    }


def parse_suffix(path: Path) -> str:
    """Return the BIDS suffix in lower case, such as "eeg" or "events"."""
    return path.name.rpartition("_")[2].partition(".")[0].casefold()


def has_conflict(first: Entities, second: Entities) -> bool:
    return any(first[key] != second[key] for key in first.keys() & second.keys())


def validate_fetched(path: Path) -> None:
    """For a file that is not fetched, DataLad leaves a dangling link and `link` an empty file."""
    if (path.is_symlink() and not path.exists()) or (path.is_file() and not path.stat().st_size):
        raise InputError(
            f"{path} has no content. Fetch it, as with `datalad get`, "
            "or leave its listener out of study.listeners."
        )


def list_candidates(path: Path, ending: str) -> list[Path]:
    """Return the files named `*_<ending>` from the dataset's root down to the directory of `path`.

    Letter case is ignored. Files with an entity value other than that of `path` are omitted.
    """
    parents = list(path.parents[:4])
    is_listener = [parent.name.casefold().startswith("sub-") for parent in parents[:3]]
    level_count = is_listener.index(True) + 2 if any(is_listener) else 1
    entities = parse_normalised_entities(path)
    return [
        directory / name
        for directory in reversed(parents[:level_count])
        for name in sorted(entry.name for entry in os.scandir(directory))
        if f"_{name.casefold()}".endswith(f"_{ending}")
        and re.fullmatch(r"([a-z]+-[^_]+_)*", name.casefold().removesuffix(ending))
        and not has_conflict(parse_normalised_entities(Path(name)), entities)
    ]


def list_applicable(path: Path, ending: str, free_entities: tuple[str, ...] = ()) -> list[Path]:
    """Return the sidecars that apply to `path`, in ascending order of precedence.

    A sidecar may have `free_entities`, such as `space`, although `path` lacks them.
    """
    allowed_keys = {*parse_entities(path), *free_entities}
    sidecars = [s for s in list_candidates(path, ending) if set(parse_entities(s)) <= allowed_keys]
    return sorted(sidecars, key=lambda sidecar: compute_precedence(sidecar, free_entities))


def compute_precedence(sidecar: Path, free_entities: tuple[str, ...] = ()) -> tuple[int, int]:
    """Return the directory depth and the entity count. The larger pair has precedence."""
    return len(sidecar.parts), len(parse_entities(sidecar).keys() - set(free_entities))


def find_table(path: Path, ending: str) -> Path | None:
    """Return the table that applies to `path`. Refuse two different ones that tie."""
    sidecars = list_applicable(path, ending)
    if not sidecars:
        return None
    table = sidecars.pop()
    validate_fetched(table)
    keys = set(parse_entities(table))
    for other in sidecars:
        other_keys = set(parse_entities(other))
        is_overridden = other_keys < keys if other.parent == table.parent else not other_keys > keys
        if is_overridden:
            continue
        validate_fetched(other)
        if other.read_bytes() != table.read_bytes():
            raise InputError(
                f"{table} and {other} both apply to {path.name}, and they differ. "
                f"Remove one, or add one {ending} that is named like the recording."
            )
    return table


def read_json(path: Path) -> dict[str, Any]:
    validate_fetched(path)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Correct it.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}. Write a JSON object.")
    return content


def read_metadata(sidecars: list[Path]) -> dict[str, Any]:
    """Merge JSON sidecars that are in ascending order of precedence."""
    return {key: value for sidecar in sidecars for key, value in read_json(sidecar).items()}
