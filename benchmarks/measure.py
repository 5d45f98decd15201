"""The time and peak memory of a process, with all that it starts."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psutil


@dataclass
class Usage:
    seconds: float = 0.0
    gigabytes: float = 0.0


@contextmanager
def children() -> Iterator[Usage]:
    """Of the processes that the block starts, sampled every 20 ms."""
    usage, done, own = Usage(), Event(), psutil.Process()
    before = set(own.children(recursive=True))

    def watch() -> None:
        family, rounds = set(), 0
        while not done.wait(0.02):
            with suppress(psutil.Error):  # one may just have ended
                if (rounds := rounds + 1) % 10 == 1:
                    family = set(own.children(recursive=True)) - before
                resident = sum(member.memory_info().rss for member in family)
                usage.gigabytes = max(usage.gigabytes, resident / 1e9)

    (watcher := Thread(target=watch)).start()
    start = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
        watcher.join()


def command(line: list[str], folder: Path) -> Usage:
    with children() as usage:
        subprocess.run(line, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return usage


def peak() -> float:
    """The most gigabytes that this process has held, as Linux counts them."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def apart(function: Callable, *arguments: Any) -> tuple[Any, float]:
    """The result from a new process, and that process's peak gigabytes."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result(), pool.submit(peak).result()
