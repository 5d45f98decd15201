"""Events as a signal."""

import numpy as np
from numpy.typing import NDArray


def impulses(times: NDArray, heights: NDArray, rate: float, length: int) -> NDArray[np.float32]:
    """Return (length, columns) with each row of `heights` added at its time's nearest frame."""
    frames = np.rint(times * rate).astype(int)
    line = np.zeros((length, heights.shape[1]), np.float32)
    np.add.at(line, frames[frames < length], heights[frames < length])
    return line
