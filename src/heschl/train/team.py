"""The processes that train together under torchrun. Alone, every operation is a no-op."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module

import torch
from torch import Tensor, distributed
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from heschl.core.errors import InputError
from heschl.core.names import TRAINING_WORKER_VARIABLE
from heschl.nets.device import choose_device


class Team:
    def __init__(self) -> None:
        self.rank, self.size = 0, 1
        if TRAINING_WORKER_VARIABLE in os.environ:
            self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.device, self.leader = choose_device(), self.rank == 0

    def rows(self, batch: int) -> range:
        """This process's share of a batch. The batch is the same for any number of processes."""
        _check_batch(batch, self.size)
        return range(self.rank, batch, self.size)

    def average(self, tensors: list[Tensor]) -> None:
        if self.size > 1:
            flat = torch.nn.utils.parameters_to_vector(tensors)
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor) / self.size)

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def join_team() -> Iterator[Team]:
    team = Team()
    if team.size == 1:
        yield team
        return
    # The others wait while the leader computes a large corpus's spectra.
    backend = "nccl" if team.device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=24))
    try:
        yield team
    finally:
        distributed.destroy_process_group()


def launch(count: str, batch: int, command: list[str]) -> None:
    """Run a Python script under torchrun, in `count` processes."""
    if not count.isdecimal() or not int(count):
        raise InputError(f"HESCHL_PROCESSES is {count!r}. Give the number of GPUs, such as 2.")
    _check_batch(batch, int(count))
    os.environ[TRAINING_WORKER_VARIABLE] = "1"
    try:
        import_module("torch.distributed.run").main(
            ["--standalone", f"--nproc-per-node={count}", *command]
        )
    except ChildFailedError as error:  # the process has already said why
        raise SystemExit(error.get_first_failure()[1].exitcode) from None
    finally:
        del os.environ[TRAINING_WORKER_VARIABLE]


def _check_batch(batch: int, processes: int) -> None:
    if batch % processes:
        raise InputError(f"train.batch is {batch}. Make it a multiple of {processes} processes.")
