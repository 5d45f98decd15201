"""Comparing channels.tsv, and a derivative's original, with the channels of a recording."""

import re
from pathlib import Path

import mne

from heschl.core.errors import InputError
from heschl.core.tables import Row, read_table
from heschl.study.channel_names import (
    BRAIN_TYPES,
    ELECTRODE_TYPES,
    MEG_TYPES,
    channel_key,
    format_names,
    get_types,
    read_montage,
)
from heschl.study.files import RunFile
from heschl.study.readers import read_header

_AUXILIARY_TYPES = {"trig": "stim", "veog": "eog", "heog": "eog"} | {
    name: name for name in ("eog", "ecg", "emg", "resp", "gsr")
}
_OTHER_BIDS_TYPES = re.compile(
    "misc|other|hlu|audio|ref|adc|dac|pd|ppg|temp|sysclock|eyegaze|pupil|fiterr|meg.*|nirs.*"
)
_NUMBERED_ELECTRODE = re.compile(r"(e|eeg|ch|[a-hmt])?\d+")
_VOLTAGE_UNIT = re.compile("(|m|u|μ|n|milli|micro)(v|volts?)")  # after casefold


def apply_channel_table(raw: mne.io.BaseRaw, file: RunFile) -> list[str]:
    """Set the channel types and bad channels of `raw` from its table. Return warnings."""
    table = file.sidecar("channels")
    if table is None:
        return []
    header_types = get_types(raw.info)
    rows, extra_rows = _match_rows(table, raw.ch_names)
    unlisted = [n for n, kind in header_types.items() if kind in BRAIN_TYPES and n not in rows]
    _validate_coverage(file, table, extra_rows, {name: header_types[name] for name in unlisted})
    messages = []
    if extra_rows:
        names = format_names(row["name"] for row in extra_rows)
        messages.append(f"channels.tsv lists {names}, which the recording lacks.")
    if unlisted:
        messages.append(f"channels.tsv lacks {format_names(unlisted)}. The header's types hold.")
    types = _resolve_types(file, table, rows, header_types, messages)
    _set_types(raw, types, table)

    statuses = {name: _parse_status(row) for name, row in rows.items()}
    if disputed := [name for name in raw.info["bads"] if statuses.get(name) == "good"]:
        messages.append(
            f"Left out {format_names(disputed)}: bad in the header, though good in channels.tsv."
        )
    bad_names = [name for name, status in statuses.items() if status == "bad"]
    raw.info["bads"] = list(dict.fromkeys([*raw.info["bads"], *bad_names]))
    electrode_rows = {name: row for name, row in rows.items() if types[name] in ELECTRODE_TYPES}
    return messages + _compare_units(raw, electrode_rows)


def _parse_status(row: Row) -> str:
    status = row["status"].casefold()
    if status not in ("good", "bad", ""):
        raise InputError(f"{row.where}: status is {row['status']!r}. Write good, bad or n/a.")
    return status


def _match_rows(table: Path, names: list[str]) -> tuple[dict[str, Row], list[Row]]:
    """Return the row of each channel that has one, and the rows that match no channel."""
    exact_names = set(names)
    names_by_key: dict[str, list[str]] = {}
    for name in names:
        names_by_key.setdefault(channel_key(name), []).append(name)
    rows: dict[str, Row] = {}
    extra_rows = []
    for row in read_table(table, ["name"]):
        is_exact = row["name"] in exact_names
        matches = [row["name"]] if is_exact else names_by_key.get(channel_key(row["name"]), [])
        if len(matches) != 1:
            extra_rows.append(row)
            continue
        first = rows.setdefault(matches[0], row)
        if any(first[column].casefold() != row[column].casefold() for column in ("type", "status")):
            raise InputError(
                f"{row.where} gives channel {matches[0]} another type or status than "
                f"{first.where}. Keep one row for each channel."
            )
    return rows, extra_rows


def _validate_coverage(
    file: RunFile, table: Path, extra_rows: list[Row], unlisted_types: dict[str, str]
) -> None:
    """Refuse a table if a channel without a row could be a bad or an auxiliary one."""
    # Formats without channel types, such as EDF, call every channel EEG.
    unlisted_eeg = [name for name, kind in unlisted_types.items() if kind == "eeg"]
    for row in extra_rows:
        is_auxiliary = row["type"].casefold() not in ("", *ELECTRODE_TYPES)
        if (unlisted_types and _parse_status(row) == "bad") or (unlisted_eeg and is_auxiliary):
            raise InputError(
                f"{row.where}: {file.path.name} has no channel {row['name']!r}, and the table has "
                f"no row for {format_names(unlisted_types)}. Spell the names as the recording does."
            )
    if unlisted_eeg and file.datatype:
        raise InputError(
            f"{table} has no row for {format_names(unlisted_eeg)} of {file.path.name}. "
            "List every channel with its type, spelled as in the recording."
        )


def _convert_type(row: Row, header_type: str) -> str:
    """Return the MNE type for the BIDS type of `row`, or `header_type` if that is more exact."""
    bids_type = row["type"].casefold()
    if bids_type in ELECTRODE_TYPES:
        return bids_type
    if not bids_type or header_type not in BRAIN_TYPES:
        return header_type
    if bids_type.startswith("meg") and header_type in MEG_TYPES:
        return "ref_meg" if bids_type.startswith("megref") else header_type
    return _AUXILIARY_TYPES.get(bids_type, "misc")


def _resolve_types(
    file: RunFile,
    table: Path,
    rows: dict[str, Row],
    header_types: dict[str, str],
    messages: list[str],
) -> dict[str, str]:
    """Return each listed channel's type, and append warnings to `messages`."""
    # Other formats' readers infer "misc" from a missing unit or position.
    has_explicit_misc = ".fif" in file.path.suffixes and set(header_types.values()) & {*BRAIN_TYPES}
    is_misc_overridden = file.datatype and not has_explicit_misc
    types, disputed, invalid = {}, [], []
    for name, row in rows.items():
        header_type, bids_type = header_types[name], row["type"].casefold()
        is_known_type = _OTHER_BIDS_TYPES.fullmatch(bids_type)
        is_meg_sensor = bids_type.startswith(("megmag", "meggrad"))
        if (header_type in MEG_TYPES and bids_type in ELECTRODE_TYPES) or (
            header_type in ELECTRODE_TYPES and is_meg_sensor
        ):
            raise InputError(
                f"{row.where}: {name} has the type {row['type']}, but {header_type} in "
                f"{file.path.name}. Correct one of them."
            )
        types[name] = _convert_type(row, header_type)
        if header_type not in BRAIN_TYPES and types[name] in BRAIN_TYPES:
            if not (header_type == "misc" and is_misc_overridden):
                types[name] = header_type
                disputed.append(f"{name} ({header_type})")
        elif header_type in BRAIN_TYPES and types[name] == "misc" and not is_known_type:
            invalid.append(f"{name} ({row['type']})")
    if disputed:
        messages.append(
            f"Left out {format_names(disputed)}: auxiliary in the header, though electrodes in "
            "channels.tsv."
        )
    if invalid:
        messages.append(f"Left out {format_names(invalid)}: no BIDS type in channels.tsv.")
    untyped = [name for name, row in rows.items() if not row["type"] and types[name] == "eeg"]
    if untyped and file.datatype:
        scalp_names = _find_untyped_scalp_electrodes(file, table, rows, untyped)
        if scalp_names:
            messages.append(
                f"Took {format_names(scalp_names)} as EEG by name: no type in channels.tsv."
            )
        if other_names := [name for name in untyped if name not in scalp_names]:
            messages.append(f"Left out {format_names(other_names)}: no type in channels.tsv.")
            types |= dict.fromkeys(other_names, "misc")
    return types


def _find_untyped_scalp_electrodes(
    file: RunFile, table: Path, rows: dict[str, Row], untyped: list[str]
) -> list[str]:
    """Recognise scalp electrodes by name, if the table gives no channel an electrode's type."""
    if file.datatype == "meg" or any(
        r["type"].casefold() in ELECTRODE_TYPES for r in rows.values()
    ):
        return []
    standard_keys = read_montage("spherical_1005")
    scalp_names = [
        name
        for name in untyped
        if channel_key(name) in standard_keys or _NUMBERED_ELECTRODE.fullmatch(channel_key(name))
    ]
    if file.datatype == "ieeg" or not scalp_names:
        raise InputError(
            f"{table} gives no type for {format_names(untyped)}. Write each channel's in the "
            "column type, such as EEG, ECOG, SEEG, EOG or MISC."
        )
    return scalp_names


def _compare_units(raw: mne.io.BaseRaw, electrode_rows: dict[str, Row]) -> list[str]:
    """The header's unit scales the samples. Tables often say V for a header's µV, and may."""
    header_units = raw._orig_units or {}  # MNE has no public accessor
    invalid, unscaled = [], []
    for name, row in electrode_rows.items():
        unit = row["units"].casefold()
        if unit and not _VOLTAGE_UNIT.fullmatch(unit):
            invalid.append(f"{name} ({row['units']})")
        elif unit not in ("", "v") and header_units.get(name) == "n/a":
            unscaled.append(f"{name} ({row['units']})")
    messages = []
    if invalid:
        messages.append(f"channels.tsv gives the electrodes {format_names(invalid)} no voltage.")
    if unscaled:
        messages.append(
            f"The header has no unit for {format_names(unscaled)}, so the samples are read as V."
        )
    return messages


def inherit_channel_types(raw: mne.io.BaseRaw, original: RunFile) -> list[str]:
    """Give a derivative's channels the types that they have in `original`. Return warnings."""
    messages = []
    types = get_types(raw.info)
    try:
        original_raw = read_header(original.path)
    except InputError:
        messages.append("The original recording is unreadable, so its header is not compared.")
        # Without a header, the table is compared with the derivative's own channels.
        table = original.sidecar("channels")
        rows = _match_rows(table, raw.ch_names)[0] if table else {}
        original_types = {name: _convert_type(row, types[name]) for name, row in rows.items()}
        original_bads = [name for name, row in rows.items() if _parse_status(row) == "bad"]
    else:
        apply_channel_table(original_raw, original)
        original_types, original_bads = get_types(original_raw.info), original_raw.info["bads"]
    types_by_key = {channel_key(name): kind for name, kind in original_types.items()}
    bad_keys = set(map(channel_key, original_bads))
    inherited, unmatched, repaired = {}, [], []
    for name in (name for name, kind in types.items() if kind in BRAIN_TYPES):
        original_type = original_types.get(name, types_by_key.get(channel_key(name)))
        if original_type is None:
            unmatched.append(name)
        elif original_type not in (types[name], "eeg", *MEG_TYPES):
            inherited[name] = original_type
        elif channel_key(name) in bad_keys and name not in raw.info["bads"]:
            repaired.append(name)
    _set_types(raw, inherited, original.path)
    if inherited:
        names = format_names(f"{name} ({kind})" for name, kind in inherited.items())
        messages.append(f"Took the types of {names} from the original recording.")
    if unmatched and original_types:
        messages.append(f"The original recording has no type for {format_names(unmatched)}.")
    if repaired:
        messages.append(
            f"Used {format_names(repaired)}: good in the derivative, though bad in the original. "
            "Mark them bad in the derivative unless they were interpolated."
        )
    return messages


def _set_types(raw: mne.io.BaseRaw, types: dict[str, str], source: Path) -> None:
    header_types = get_types(raw.info)
    changes = {name: kind for name, kind in types.items() if kind != header_types[name]}
    try:
        raw.set_channel_types(changes, on_unit_change="ignore", verbose="error")
    except (RuntimeError, ValueError) as error:  # as for an audio channel in an average reference
        raise InputError(
            f"The types in {source} cannot be applied to {raw.filenames[0]} ({error}). "
            "Set the types in the recording before computing its projectors."
        ) from error
