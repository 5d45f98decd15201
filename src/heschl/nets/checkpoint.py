"""Checkpoints: safetensors files that say what they hold."""

import json
import zlib
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, uint8

from heschl.core.errors import InputError
from heschl.core.files import atomic
from heschl.nets.recogniser import Blueprint, Recogniser

VERSION = 1


def _checksum(tensors: dict[str, Tensor], description: dict[str, Any]) -> int:
    """safetensors notices a file that is cut short, but not an altered value."""
    crc = zlib.crc32(json.dumps(description).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(name.encode() + tensors[name].flatten().view(uint8).numpy().tobytes(), crc)
    return crc


def write_tensors(path: Path, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    copies = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    description = description | {"crc32": _checksum(copies, description)}
    with atomic(path) as draft:
        # One key only: safetensors writes several in an order that changes between runs.
        save_file(
            copies, draft, {"heschl.checkpoint": json.dumps({"version": VERSION} | description)}
        )


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["heschl.checkpoint"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is no checkpoint ({error}). Delete it and run `dvc repro`."
        ) from None
    if (version := description.pop("version")) > VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade Heschl to read it.")
    if description.pop("crc32", None) != _checksum(tensors, description):
        raise InputError(f"{path} is damaged. Delete it and run `dvc repro`.")
    return tensors, description


def save(network: Recogniser, path: Path) -> None:
    write_tensors(path, network.state_dict(), network.blueprint.model_dump())


def load(path: Path, trusted: str | None = None) -> Recogniser:
    """Rebuild a network. A file cannot make Heschl import code: name that as `trusted`."""
    tensors, description = read_tensors(path)
    blueprint = Blueprint.model_validate(description)
    if ":" in (architecture := blueprint.net.architecture) and architecture != trusted:
        raise InputError(f"{path} needs the code {architecture}. Name that as its architecture.")
    network = Recogniser(blueprint, tensors.get("head.patterns"))
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit {architecture}. Train it again. {error}") from None
    return network.eval()
