"""Opening a signal file with MNE, collecting its warnings, and detecting truncation."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock, get_ident
from typing import Any

import mne
from mne.io.kit.constants import KIT

from heschl.core.errors import InputError

# Warning filters and MNE's log level are global to the process.
_WARNINGS_LOCK = RLock()
# About metadata that no analysis uses.
_IRRELEVANT_WARNING = re.compile(
    "naming conventions|measurement date|meas date|birthday|patient information|"
    "different (high|low)pass filters|software filter detected|no event annotations|"
    "head shape contained|Limited \\d+ annotation"
)
_TRUNCATION_WARNING = re.compile(
    "Invalid tag with only|buffer could not be read|sample count from header|"
    "data bytes .* not evenly divisible"
)
_BRAINVISION_SAMPLE_BYTES = {"INT_16": 2, "INT_32": 4, "IEEE_FLOAT_32": 4}


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the relevant warnings of this thread."""
    messages: list[str] = []
    thread_id = get_ident()
    with _WARNINGS_LOCK, warnings.catch_warnings(action="always", category=RuntimeWarning):
        show_warning = warnings.showwarning

        def record_warning(message: Warning | str, category: type[Warning], *location: Any) -> None:
            if get_ident() != thread_id:
                show_warning(message, category, *location)
            elif issubclass(category, RuntimeWarning | UserWarning):
                text = " ".join(str(message).split())
                if not _IRRELEVANT_WARNING.search(text):
                    messages.append(text)

        warnings.showwarning = record_warning  # type: ignore[assignment]
        yield messages


def read_header(path: Path, log_level: str = "error") -> mne.io.BaseRaw:
    """Open `path` without its sidecars, and without loading its samples."""
    try:
        with _WARNINGS_LOCK, mne.use_log_level(log_level):
            if path.is_dir() and path.suffix.casefold() in ("", ".pdf"):
                return _read_bti(path)
            if path.name.casefold().endswith((".fif", ".fif.gz")):
                # MaxShield is refused later, and only if MEG channels are used.
                return mne.io.read_raw_fif(path, allow_maxshield="yes")
            return mne.io.read_raw(path)
    except Exception as error:  # each format's reader raises its own exceptions
        raise InputError(
            f"{path} cannot be read ({error!r}). Check that it is complete and that MNE opens it, "
            "or put it in study.exclude."
        ) from error


def _read_bti(directory: Path) -> mne.io.BaseRaw:
    paths = [
        path
        for pattern in ("0", "c,rf*", "hc,rf*", "e,rf*")
        for path in sorted(directory.glob(pattern))
    ]
    if not paths:
        raise FileNotFoundError("no BTi data file, such as c,rfDC")
    if len(paths) > 1:
        warnings.warn(f"Of {len(paths)} BTi data files, {paths[0].name} is read.", stacklevel=1)
    head_shape = directory / "hs_file"
    return mne.io.read_raw_bti(
        paths[0], directory / "config", head_shape if head_shape.exists() else None
    )


def validate_length(raw: mne.io.BaseRaw, path: Path, messages: list[str]) -> None:
    """Refuse a file that is shorter than its header says. `messages` are MNE's warnings."""
    reason = next(filter(_TRUNCATION_WARNING.search, messages), None)
    extension = path.suffix.casefold()
    if extension in (".edf", ".bdf"):
        reason = reason or _find_edf_truncation(raw, path)
    elif extension == ".vhdr":
        reason = reason or _find_brainvision_truncation(raw, path)
    elif extension in (".con", ".sqd"):
        reason = reason or _find_kit_truncation(raw, path)
    elif Path(raw.filenames[-1]).suffix.casefold() == ".fdt" or path.is_dir():
        try:  # these readers trust the header's sample count
            with _WARNINGS_LOCK:
                raw.get_data([0], start=raw.n_times - 1, verbose="error")
        except Exception as error:
            reason = f"sample {raw.n_times} cannot be read: {error!r}"
    if reason:
        raise InputError(
            f"{path} is truncated or damaged ({reason}). Fetch it again, save its readable part "
            "as a new file, or put it in study.exclude."
        )


def _find_edf_truncation(raw: mne.io.BaseRaw, path: Path) -> str | None:
    with path.open("rb") as file:
        header = file.read(252).replace(b"\0", b" ")
    # The record count is -1 in a recording that was not stopped, which is not truncated.
    expected_duration = int(header[236:244]) * float(header[244:252])
    if raw.duration < expected_duration - 0.5 / raw.info["sfreq"]:
        return f"it holds {raw.duration:g} s, and its header says {expected_duration:g} s"
    return None


def _find_kit_truncation(raw: mne.io.BaseRaw, path: Path) -> str | None:
    """MNE reads the missing samples as zeros, and keeps the data's offset private."""
    header = raw._raw_extras[0]
    data_bytes = int(raw.n_times) * int(header["nchan"]) * header["dtype"].itemsize
    expected_size = int(header["dirs"][KIT.DIR_INDEX_RAW_DATA]["offset"]) + data_bytes
    if (size := path.stat().st_size) < expected_size:
        return f"it has {size} bytes, and its header implies {expected_size}"
    return None


def _find_brainvision_truncation(raw: mne.io.BaseRaw, path: Path) -> str | None:
    header = dict(re.findall(r"(?m)^(\w+)\s*=\s*(\w+)", path.read_text(encoding="latin-1")))
    if header.get("DataFormat") != "BINARY" or "BinaryFormat" not in header:
        return None
    frame_bytes = raw.info["nchan"] * _BRAINVISION_SAMPLE_BYTES[header["BinaryFormat"]]
    sample_count, extra_bytes = divmod(Path(raw.filenames[0]).stat().st_size, frame_bytes)
    expected_count = header.get("DataPoints", "")
    if expected_count.isdecimal() and sample_count < int(expected_count):
        return f"it holds {sample_count} samples, and DataPoints is {expected_count}"
    if extra_bytes:
        return f"its data file ends {extra_bytes} bytes into a sample of {frame_bytes} bytes"
    return None


def list_unread_parts(raw: mne.io.BaseRaw, path: Path) -> list[str]:
    """Return the files that are named as later parts of `path` but do not continue it."""
    if "_split-" in path.name:
        before, _, after = re.split(r"(_split-\d+)", path.name, maxsplit=1)
        pattern = rf"{re.escape(before)}_split-\d+{re.escape(after)}"
    elif path.suffix == ".fif":
        pattern = rf"{re.escape(path.stem)}-\d+\.fif"
    else:
        return []
    read_names = {path.name, *(Path(name).name for name in raw.filenames)}
    names = {other.name for other in path.parent.iterdir()} - read_names
    return sorted(filter(re.compile(pattern).fullmatch, names))
