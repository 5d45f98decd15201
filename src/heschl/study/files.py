"""Finding the recordings of a study, by BIDS's names or by a pattern."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from glob import escape
from pathlib import Path

from heschl.core.errors import InputError, Problems, suggest
from heschl.core.files import locate, require_tracked
from heschl.study import layout, sidecars
from heschl.study.settings import ENTITIES, StudySettings
from heschl.study.sidecars import DATATYPES, normalise_label, parse_entities, validate_fetched


@dataclass(frozen=True)
class RunFile:
    path: Path
    listener: str
    session: str = ""
    task: str = ""
    run: str = ""
    # Of a derivative: the BIDS recording that it was made from, which need not be present.
    original: RunFile | None = None

    @classmethod
    def from_bids_path(cls, path: Path) -> RunFile:
        entities = parse_entities(path)
        listener, session, task, run = (entities.get(k, "") for k in ("sub", "ses", "task", "run"))
        return cls(path, listener, session, task, run)

    @property
    def entities(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ENTITIES}

    @property
    def datatype(self) -> str | None:
        """None unless the file's name and directory follow BIDS."""
        datatype = self.path.parent.name.casefold()
        is_bids = datatype in DATATYPES and sidecars.parse_suffix(self.path) == datatype
        return datatype if is_bids and "sub" in parse_entities(self.path) else None

    @property
    def bids(self) -> sidecars.Entities | None:
        """All entities in the file's name, or None unless it is a BIDS recording."""
        return parse_entities(self.path) if self.datatype else None

    def fill(self, pattern: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: self.entities[found[1]], pattern)

    def sidecar(self, suffix: str) -> Path | None:
        """The run's table, which may be inherited."""
        extensions = ("tsv", "csv") if suffix == "channels" else ("tsv",)
        tables = (self._find_table(f"{suffix}.{extension}") for extension in extensions)
        return next(filter(None, tables), None)

    def _find_table(self, ending: str) -> Path | None:
        if self.datatype:
            table = sidecars.find_table(self.path, ending)
            if table is None and (others := sidecars.list_candidates(self.path, ending)):
                raise InputError(
                    f"{self.path} has no {ending}, and {others[-1]} belongs to another recording. "
                    "Give it one that is named like it."
                )
            return table
        stem = re.sub(r"(?i)(_split-\d+)?([-_](raw|meg|eeg|ieeg))?\..*", "", self.path.name)
        table = locate(self.path.parent, f"{stem}_{ending}")
        if os.path.lexists(table):
            validate_fetched(table)
            return table
        # A derivative inherits no events here, because their onsets must be corrected for cropping.
        if ending.startswith("channels") and "sub" in parse_entities(self.path):
            table = sidecars.find_table(self.path, ending)
            if not (self.original and table == self.original.sidecar("channels")):
                return table
        return None

    def require_fetched(self, what: str = "*") -> None:
        """Check the run's files of this suffix. A missing sidecar would go unnoticed."""
        stem = re.sub(r"(_split-\d+)?_[^_]*$", "", self.path.name)
        for path in sorted(self.path.parent.glob(f"{escape(stem)}_{what}")):
            # Of the files that begin alike, those with further entities are other runs'.
            if re.fullmatch(
                r"_(split-\d+_)?(meg|eeg|ieeg|channels|events)\b.*", path.name[len(stem) :]
            ):
                for part in [*path.glob("*.meg4"), *path.glob("*.res4")] or [path]:
                    validate_fetched(part)
        if what == "*":
            validate_fetched(self.path)


def study_file(study: StudySettings, name: str) -> Path:
    """A file that the settings or the events name."""
    path = locate(study.root, name)
    require_tracked(path, study.root)
    validate_fetched(path)
    return path


def find_runs(study: StudySettings) -> list[RunFile]:
    root = study.root
    if not root.is_dir():
        raise InputError(f"study.root is {root}, which is not a folder. Point it at a BIDS study.")
    if study.recordings:
        runs = _attach_originals(_matching(root, study.recordings), root)
        if not runs:
            raise InputError(
                f"study.recordings is {study.recordings}, and {root} has no such file."
            )
        runs = _select_runs(runs, [], study)
    else:
        runs = _find_bids_runs(study)
    if lost := sorted(set(study.listeners or []) - {run.listener for run in runs}):
        raise InputError(
            f"study.listeners has {', '.join(lost)}, of whom study.task and study.exclude leave "
            "no recording. Change one of the three."
        )
    if not runs:
        raise InputError("study.exclude leaves no recording. Shorten it.")
    _refuse_copies(runs)
    for run in runs:
        require_tracked(run.path, root)
    return sorted(runs, key=lambda r: (r.listener, r.session, r.task, r.run.zfill(9), r.path))


def _find_bids_runs(study: StudySettings) -> list[RunFile]:
    paths = layout.list_data_files(study.root)
    recordings = [RunFile.from_bids_path(path) for path in paths if layout.is_recording(path)]
    orphans = [RunFile.from_bids_path(path) for path in layout.find_orphans(paths)]
    if not orphans and not layout.choose_datatypes([run.path for run in recordings], study):
        raise InputError(
            f"study.root is {study.root}, which holds no recording for study.channels "
            f"{study.channels} in sub-*/. Point it at a BIDS study, or describe your files in "
            "study.recordings."
        )
    selected = [run.path for run in _select_runs(recordings, orphans, study)]
    chosen = layout.choose_datatypes(selected, study)
    selected_orphans = [orphan.path for orphan in orphans if is_selected(orphan, study)]
    layout.validate_completeness(chosen, selected, selected_orphans, study)
    return [RunFile.from_bids_path(path) for path in chosen]


def is_selected(run: RunFile, study: StudySettings) -> bool:
    """Whether `run` passes study.listeners, study.task and study.exclude."""
    return (
        (not study.listeners or run.listener in study.listeners)
        and (not study.task or run.task in study.task)
        and not any(fnmatchcase(run.path.name, f"*{pattern}*") for pattern in study.exclude)
    )


def _select_runs(
    runs: list[RunFile], orphans: list[RunFile], study: StudySettings
) -> list[RunFile]:
    """Filter `runs`. Refuse a filter value that matches neither a run nor an orphaned file."""
    problems, files = Problems(), runs + orphans
    for pattern in study.exclude:
        if not any(fnmatchcase(file.path.name, f"*{pattern}*") for file in files):
            problems.add(f"study.exclude: no recording has {pattern!r} in its name. Correct it.")
    for key, entity in (("listeners", "listener"), ("task", "task")):
        valid_names, names = {getattr(file, entity) for file in files}, getattr(study, key)
        for name in names or []:
            if name not in valid_names:
                hint = suggest(name, valid_names)
                problems.add(f"study.{key}: {study.root} has no {name!r}. {hint}")
        files = [file for file in files if not names or getattr(file, entity) in names]
    problems.refuse()
    return [run for run in runs if is_selected(run, study)]


def bids_runs(study: StudySettings) -> list[RunFile]:
    """Each listener's BIDS recordings of the datatype that study.channels selects."""
    paths = list(filter(layout.is_recording, layout.list_data_files(study.root)))
    return [RunFile.from_bids_path(path) for path in layout.choose_datatypes(paths, study)]


def _attach_originals(runs: list[RunFile], root: Path) -> list[RunFile]:
    """Set `original` to the listener's BIDS recording that shares the most entities with a run."""
    paths = layout.list_data_files(root)
    recordings = list(filter(layout.is_recording, paths))
    run_directories = {run.path.parent for run in runs}
    # A dataset may be downloaded with the original's channels.tsv but without its signals.
    absent = [
        path.with_name(f"{path.name.rpartition('_')[0]}_{path.parent.name}")
        for path in layout.find_orphans(paths)
        if sidecars.parse_suffix(path) == "channels" and path.parent not in run_directories
    ]
    originals = defaultdict(list)
    for original in map(RunFile.from_bids_path, recordings + absent):
        originals[normalise_label(original.listener)].append(original)

    def compute_similarity(run: RunFile, original: RunFile) -> tuple[bool, ...]:
        acquisitions = {parse_entities(file.path).get("acq") for file in (run, original)}
        session, task, index = (
            normalise_label(run.entities[key]) == normalise_label(original.entities[key])
            for key in ENTITIES[1:]
        )
        is_same_datatype = run.path.parent.name == original.datatype
        is_same_label = run.listener == original.listener
        return is_same_label, is_same_datatype, session, len(acquisitions) == 1, task, index

    original_paths, result = set(recordings), []
    for run in runs:
        candidates = originals[normalise_label(run.listener.removeprefix("sub-"))]
        if run.path in original_paths or not candidates:
            result.append(run)
        else:
            result.append(
                replace(run, original=max(candidates, key=partial(compute_similarity, run)))
            )
    return result


def _matching(root: Path, pattern: str) -> list[RunFile]:
    expression, seen = "", set()
    for i, part in enumerate(re.split(r"\{(\w+)\}", pattern)):
        if i % 2 == 0:
            expression += re.escape(part).replace(r"\*", "[^/]*")
        else:
            expression += f"(?P={part})" if part in seen else f"(?P<{part}>[^/]+?)"
            seen.add(part)
    wildcard = "*".join(map(escape, re.split(r"(?:\{\w+\}|\*)+", pattern)))
    runs = []
    for path in filter(layout.is_first_part, root.glob(wildcard)):
        found = re.fullmatch(expression, path.relative_to(root).as_posix())
        if found and not path.name.startswith("."):
            named = parse_entities(path)
            known = {"session": named.get("ses", "")} | {k: named.get(k, "") for k in ENTITIES[2:]}
            runs.append(RunFile(path, original=None, **known | found.groupdict()))
    return runs


def _refuse_copies(runs: list[RunFile]) -> None:
    """A run in two formats or at two stages of processing would count twice."""
    versions = defaultdict(list)
    for run in runs:
        name = re.sub(r"_(proc|desc|split)-[^_]+|\.\w+(\.gz)?$", "", run.path.name)
        versions[run.path.parent, name].append(run.path)
    for first, *others in map(sorted, versions.values()):
        if others:
            raise InputError(
                f"{first} and {others[0].name} are one run twice. "
                "Leave one out with study.exclude or study.recordings."
            )
