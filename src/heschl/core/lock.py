"""One command at a time in a project, or one could read files that another is replacing."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.files import PARTIAL


@contextmanager
def exclusive() -> Iterator[None]:
    """Hold the project, and clear away what a killed command left. A kill frees the lock."""
    try:
        paths.LOCK.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(paths.LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another Heschl command is running in this project, and holds {paths.LOCK}. "
            "Wait for it, or run side by side with `dvc exp run --temp`."
        ) from None
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            f"The project is read-only: {paths.LOCK} cannot be written ({error.strerror}). "
            "Change its permissions, or work in a copy."
        ) from None
    with held:
        _sweep()
        yield


def _sweep() -> None:
    # The user's own data may lie in `data` too, and is not searched.
    deep = paths.CACHE, paths.SCRATCH, paths.METRICS, paths.MODELS
    shallow = paths.CACHE.parent, paths.DEMO_STUDY.parent, paths.LINKED, paths.RSA
    left = [path for folder in deep for path in folder.rglob(f"{PARTIAL}*")]
    left += [path for folder in shallow for path in folder.glob(f"{PARTIAL}*")]
    for path in [*left, *paths.SCRATCH.glob("tmp*")]:
        shutil.rmtree(path, ignore_errors=True)
