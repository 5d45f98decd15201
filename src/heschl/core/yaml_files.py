"""Reading a YAML file within limits on its size, depth and aliases."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from heschl.core.errors import InputError

MAX_BYTE_COUNT = 500_000
MAX_NODE_COUNT = 100_000  # with every alias expanded
MAX_DEPTH = 32


def read_yaml(path: Path) -> Any:
    """Return the content of `path`, or raise InputError if it is invalid or exceeds a limit."""
    if (byte_count := path.stat().st_size) > MAX_BYTE_COUNT:
        raise InputError(
            f"{path} has {byte_count:,} bytes, and the limit is {MAX_BYTE_COUNT:,}. Shorten it."
        )
    parser = YAML(typ="safe", pure=True)  # DVC's parser: PyYAML would read 1e-3 as text
    try:
        with path.open("rb") as file:
            root = parser.compose(file)
        if root is None:
            return None
        _validate_nodes(root, parser, path)
        return parser.constructor.construct_document(root)
    except RecursionError:
        raise InputError(
            f"{path} is nested more than {MAX_DEPTH} levels deep. Flatten it."
        ) from None
    except (YAMLError, TypeError) as error:  # TypeError: a key that contains a mapping
        raise InputError(f"{path} is not valid YAML. Mend this:\n{error}") from None


def _validate_nodes(root: Node, parser: YAML, path: Path) -> None:
    """Traverse the graph before it is constructed, since merge keys copy what they refer to."""
    pending: list[tuple[Node, str, int]] = [(root, "", 0)]
    node_count = 1
    while pending:
        node, key, depth = pending.pop()
        children: list[tuple[Node, str]] = []
        if isinstance(node, MappingNode):
            for name, value in node.value:
                suffix = name.value if isinstance(name.value, str) else "?"
                children += [(name, key), (value, f"{key}.{suffix}".lstrip("."))]
        elif isinstance(node, SequenceNode):
            children = [(item, key) for item in node.value]
        elif (kind := str(node.tag).rpartition(":")[2]) in ("timestamp", "int", "float", "bool"):
            try:
                parser.constructor.construct_object(node)
            except ValueError, LookupError:
                raise InputError(
                    f"{path}, line {node.start_mark.line + 1}: {key} is {node.value[:80]}, which "
                    f"YAML reads as an invalid {kind}. Correct it, or put it in quotes."
                ) from None
        node_count += len(children)
        if depth > MAX_DEPTH:
            raise InputError(
                f"{path}: {key[:80]} is nested more than {MAX_DEPTH} levels deep. Flatten it."
            )
        if node_count > MAX_NODE_COUNT:
            raise InputError(
                f"{path}: {key[:80]} brings the file to more than {MAX_NODE_COUNT:,} values once "
                "its aliases are expanded. Remove the nested aliases."
            )
        pending += [(child, child_key, depth + 1) for child, child_key in children]
