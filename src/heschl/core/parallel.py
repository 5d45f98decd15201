"""Running a stage's independent tasks side by side: on this machine's cores, or on Dask.

The variable HESCHL_CLUSTER chooses where. It is no setting, so it invalidates no result.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from heschl.core import code
from heschl.core.console import progress, say
from heschl.core.errors import InputError, require_extra

VARIABLE = "HESCHL_CLUSTER"


class Workers:
    def __init__(self, executor: Executor | None = None, count: int = 0) -> None:
        """A cluster's executor and its number of workers, or nothing for threads."""
        self._executor, self._count = executor, count

    def map[R](
        self, task: Callable[..., R], arguments: Sequence[tuple], description: str, size: float = 0
    ) -> Iterator[R]:
        """Yield `task(*each)` in order. `size` is the bytes that one task needs.

        A task is a top-level function. A cluster's worker has its own working directory, so a task
        reaches the project's files only through the `Path` objects in its arguments. Only a few
        results wait at any time, so memory does not grow with the number of tasks.
        """
        with ExitStack() as stack:
            if (executor := self._executor) is None:
                room = psutil.virtual_memory().total / 2 // max(size, 1)
                count = int(max(1, min(cores(), len(arguments), room)))
                if count == 1:
                    yield from starmap(task, progress(arguments, description))
                    return
                executor = stack.enter_context(_threads(count))
                calls: Iterator[tuple] = ((task, *each) for each in arguments)
            else:
                from heschl.core.remote_tasks import create_remote_calls  # needs Dask's pickler

                count = self._count
                calls = create_remote_calls(task, arguments)
            futures = (executor.submit(*call) for call in calls)
            # Twice the workers, so that none is idle behind one long task.
            waiting: deque[Future] = deque(islice(futures, 2 * count))
            for _ in progress(arguments, description):
                result = waiting.popleft().result()
                waiting.extend(islice(futures, 1))
                yield result


def cores() -> int:
    """Those that this process may use, which under a scheduler are not all of the machine's."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else os.process_cpu_count() or 1


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    """Matrices of this size gain more from a task on each core than from cores on each task."""
    each, torch = max(1, cores() // count), sys.modules.get("torch")
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(each, "blas"))
        if torch is not None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(each)
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield pool


def on_cluster() -> str:
    return os.environ.get(VARIABLE, "").strip()


@contextmanager
def workers() -> Iterator[Workers]:
    if not (setting := on_cluster()):
        yield Workers()
        return
    kind = re.fullmatch(r"(local|slurm):([1-9]\d*)|(tcp|tls)://.+", setting, re.IGNORECASE)
    if not kind:
        raise InputError(
            f"{VARIABLE} is {setting!r}. Give local:4, slurm:20, or a scheduler's tcp:// address."
        )
    distributed = require_extra("distributed", "cluster")
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(_cluster(kind[1], int(kind[2]))) if kind[1] else setting
            client = stack.enter_context(distributed.Client(cluster))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{VARIABLE} is {setting!r}, which did not start: {error}. "
                "docs/cluster.md shows how to describe a cluster."
            ) from None
        say(f"Running on Dask, at {client.scheduler.address}.")
        count = int(kind[2] or max(2, len(client.nthreads())))
        yield Workers(client.get_executor(pure=False), count)


def _cluster(kind: str, count: int) -> Any:
    if kind.casefold() == "local":
        threads = str(max(1, cores() // count))
        limits = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")}
        options: dict[str, Any] = {
            "threads_per_worker": 1,
            "memory_limit": None,
            "dashboard_address": None,
        }
        options |= {"host": "127.0.0.1", "protocol": "tls://", "security": True}
        return require_extra("distributed", "cluster").LocalCluster(
            n_workers=count, env=limits, **options
        )
    # An experiment has its own copy of the code, and SLURM hands this variable to its jobs.
    path = [str(code.PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(path)
    jobqueue, dask = (require_extra(name, "cluster") for name in ("dask_jobqueue", "dask"))
    own = dask.config.get("jobqueue.slurm.scheduler-options", {})
    keys = dask.config.get("jobqueue.slurm.shared-temp-directory", None) or str(Path.home())
    if " " in keys:  # dask-jobqueue does not quote it
        raise ValueError(f"{keys} has a space. Name another folder in shared-temp-directory")
    # Without TLS, anyone on the cluster's network could run code as this user.
    cluster = jobqueue.SLURMCluster(
        security=True,
        shared_temp_directory=keys,
        scheduler_options={"dashboard_address": "127.0.0.1:0", "dashboard": False} | own,
    )
    cluster.adapt(maximum_jobs=count)
    say("The stage waits until SLURM starts a job. If none stays in the queue, see slurm-*.out.")
    return cluster
