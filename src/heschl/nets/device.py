"""Where networks run. This is no setting, so that a change of machine invalidates no result."""

import os

import torch

from heschl.core.names import TRAINING_WORKER_VARIABLE


def choose_device() -> torch.device:
    """This process's GPU if there is one. An empty CUDA_VISIBLE_DEVICES hides them all."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # TensorFloat-32 would make features depend on the chunk size in the third digit.
    torch.backends.cudnn.allow_tf32 = False
    if TRAINING_WORKER_VARIABLE in os.environ:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return torch.device("cuda", torch.cuda.current_device())


def task_size(size: float) -> float:
    """The bytes to ask workers for. With a GPU, threads would only compete for its memory."""
    return float("inf") if torch.cuda.is_available() else size
