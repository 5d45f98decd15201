"""Digests of the content of files and directory trees."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from heschl.core import paths
from heschl.core.files import write_json

CHECKSUM_PREFIX = b"heschl crc32 "  # the start of every HDF5 file that Heschl writes
_MIN_CACHED_BYTE_COUNT = 2**22  # a smaller directory is hashed faster than the cache is written
_MIN_CACHED_AGE_NS = 2 * 10**9  # a younger file could change again without a new timestamp
# A project may lie inside its study. These directories are then no part of that study.
_OUTPUT_DIRECTORIES = (paths.CACHE, paths.SCRATCH, paths.CHECK, paths.METRICS, paths.MODELS)


class FileStatus(NamedTuple):
    directory: str  # relative to the root of the listing
    name: str  # empty if the root is itself the file
    byte_count: int
    modified_ns: int
    inode: int
    is_hidden_from_dvc: bool  # behind a link to a directory, or in another DVC project


def hash_file(path: Path) -> str:
    """Return a digest of the content. Heschl's HDF5 files already start with their checksum."""
    with path.open("rb") as file:
        if (header := file.readline(64)).startswith(CHECKSUM_PREFIX):
            return f"crc32-{header.split()[-1].decode(errors='replace')}-{path.stat().st_size}"
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_files(root: Path) -> list[FileStatus]:
    """Return the status of `root`, or of each file below it, in a fixed order.

    Links are followed. Dangling links, names that start with a dot and bytecode are skipped.
    """
    if root.is_file():
        status = root.stat()
        return [FileStatus("", "", status.st_size, status.st_mtime_ns, status.st_ino, False)]
    if not root.is_dir():
        return []
    project = Path.cwd()
    is_nested = any(
        (ancestor / ".dvc").is_dir() and not project.is_relative_to(ancestor)
        for ancestor in (root.absolute(), *root.absolute().parents)
    )
    excluded = frozenset(_get_identity(path) for path in _OUTPUT_DIRECTORIES if path.is_dir())
    return list(_scan_directory(root, "", is_nested, excluded))


def _get_identity(directory: Path) -> tuple[int, int]:
    status = directory.stat()
    return status.st_dev, status.st_ino


def _scan_directory(
    root: Path, directory: str, is_hidden: bool, excluded: frozenset[tuple[int, int]]
) -> Iterator[FileStatus]:
    """`excluded` gains each ancestor, so that a link back to one ends the recursion."""
    excluded |= {_get_identity(root / directory)}
    with os.scandir(root / directory) as iterator:
        entries = [e for e in iterator if not e.name.startswith(".") and e.name != "__pycache__"]
    entries.sort(key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_file():
            status = entry.stat()
            yield FileStatus(
                directory, entry.name, status.st_size, status.st_mtime_ns, status.st_ino, is_hidden
            )
    for entry in entries:
        if entry.is_dir() and _get_identity(Path(entry.path)) not in excluded:
            hides_files = entry.is_symlink() or Path(entry.path, ".dvc").is_dir()
            subdirectory = f"{directory}{entry.name}/"
            yield from _scan_directory(root, subdirectory, is_hidden or hides_files, excluded)


def hash_files(root: Path, files: list[FileStatus]) -> str:
    """Return one digest of the names and content of `files`, which `list_files(root)` gave.

    A large directory is read again only if the size, timestamp or inode of one of its files differs
    from the entry in `paths.DIGEST_CACHE`.
    """
    if [file.name for file in files] == [""]:
        return hash_file(root)
    groups = [list(group) for _, group in groupby(files, lambda file: file.directory)]
    cache: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        cache = json.loads(paths.DIGEST_CACHE.read_bytes())
    new_entries = {}

    def hash_directory(group: list[FileStatus]) -> str:
        directory = root / group[0].directory
        key, signature = str(directory.absolute()), _hash_value(group)
        if key in cache and cache[key][0] == signature:
            return cache[key][1]
        is_settled = time.time_ns() - max(f.modified_ns for f in group) > _MIN_CACHED_AGE_NS
        digest = _hash_value([(file.name, hash_file(directory / file.name)) for file in group])
        if is_settled and sum(file.byte_count for file in group) >= _MIN_CACHED_BYTE_COUNT:
            new_entries[key] = [signature, digest]
        return digest

    with ThreadPoolExecutor(4) as pool:
        digests = list(pool.map(hash_directory, groups))
    if new_entries:
        write_json(paths.DIGEST_CACHE, cache | new_entries)
    return _hash_value([(g[0].directory, d) for g, d in zip(groups, digests, strict=True)])


def hash_path(path: Path) -> str:
    """Return the digest of a file or of a directory tree."""
    return hash_files(path, list_files(path))


def _hash_value(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
