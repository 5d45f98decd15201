"""Sending a task to a Dask worker, which may also serve other projects and outlive an edit."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

from heschl.core import code
from heschl.core.errors import InputError

_ARCHITECTURES = (
    "heschl.nets.architectures.*"  # imported by name, so no import statement shows them
)


class _AbsolutePathPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        return super().reducer_override(value)


def create_remote_calls(task: Callable, arguments: Sequence[tuple]) -> Iterator[tuple]:
    """Yield a function and its arguments for each call of `task`, with every path made absolute."""
    modules = task.__module__, _ARCHITECTURES
    file_digests = code.compute_file_digests(*modules)
    for task_arguments in arguments:
        _AbsolutePathPickler(payload := io.BytesIO()).dump((task, task_arguments))
        yield _run_remote_task, Path.cwd(), modules, file_digests, payload.getvalue()


@cache
def _get_initial_digests() -> dict[str, str]:
    """Return the digests at this worker's first task. Python imports a module only once."""
    return code.compute_file_digests("heschl.**.*")


def _run_remote_task(
    project_directory: Path, modules: tuple[str, ...], expected: dict[str, str], payload: bytes
) -> Any:
    if not project_directory.is_dir():
        raise InputError(
            f"HESCHL_CLUSTER: a worker cannot see {project_directory}. "
            "Start the workers on machines that share that directory."
        )
    initial, current = _get_initial_digests(), code.compute_file_digests(*modules)
    for name, digest in expected.items():
        if not initial.get(name) == current.get(name) == digest:
            raise InputError(
                f"HESCHL_CLUSTER: a worker has other code than this command in heschl/{name}. "
                "Restart the workers from this environment."
            )
    # The payload is this command's own task, which Dask would otherwise unpickle itself.
    task, task_arguments = pickle.loads(payload)
    return task(*task_arguments)
