"""The stages of the pipeline, as DVC resolves them for the current settings."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from heschl.core import paths
from heschl.core.names import KEY_PLACEHOLDER
from heschl.core.params import Params
from heschl.init import template

_COMMAND_PREFIX = "python src/run.py "


@dataclass(frozen=True)
class Stage:
    name: str  # such as trf-arrays@envelope
    arguments: tuple[str, ...]  # of the command `heschl`
    setting_keys: list[str]
    inputs: list[str]
    outputs: list[str]  # without the provenance record
    record_path: str | None  # None for a stage that always runs


def list_stages(params: Params) -> list[Stage]:
    """Return Heschl's stages in the order of `dvc.yaml`, with one for each entry of a `foreach`."""
    stages = []
    for name, definition in _read_definitions().items():
        if "foreach" in definition:
            section = definition["foreach"].strip("${}")
            stages += [
                _resolve_stage(f"{name}@{key}", definition["do"], params, section, key)
                for key in params.get(section)
            ]
        else:
            stages.append(_resolve_stage(name, definition, params))
    return stages


@cache
def _read_definitions() -> dict[str, Any]:
    """Read the pipeline that ships with this version, which also serves a project without DVC."""
    return YAML(typ="safe", pure=True).load(template.original(template.PIPELINE))["stages"]


def _resolve_stage(
    name: str, definition: dict[str, Any], params: Params, section: str = "", key: str = ""
) -> Stage:
    def resolve_variable(match: re.Match) -> str:
        if match[1] == "key":
            return key
        return str(params.get(re.sub(r"^item\.", f"{section}.{key}.", match[1])))

    def resolve_list(*fields: str) -> list[str]:
        items = [item for field in fields for item in definition.get(field, [])]
        texts = [item if isinstance(item, str) else next(iter(item)) for item in items]
        return [re.sub(r"\$\{(.+?)\}", resolve_variable, text) for text in texts]

    command = definition["cmd"].removeprefix(_COMMAND_PREFIX).replace(KEY_PLACEHOLDER, key)
    inputs = [Path(path).as_posix() for path in resolve_list("deps")]
    outputs = resolve_list("outs", "metrics")
    record_path = next((path for path in outputs if Path(path).parent == paths.PROVENANCE), None)
    outputs = [path for path in outputs if path != record_path]
    return Stage(name, tuple(command.split()), resolve_list("params"), inputs, outputs, record_path)
