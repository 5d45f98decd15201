"""Reading a CMU Sphinx acoustic model whose states share their centre phone's Gaussians."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NATS = 1024 * float(np.log(1.0001))  # in one step of Sphinx's stored logarithms
_VARIANCE_FLOOR = 1e-4  # pocketsphinx's own


@dataclass(frozen=True)
class AcousticModel:
    phones: list[str]  # ARPAbet, then also silence and two noises
    centre: NDArray[np.intp]  # (states,): the centre phone of each tied state
    triphone: NDArray[np.bool_]  # (states,): it depends on its neighbours
    # (phones, streams, Gaussians, cepstra). The streams are cepstra and their two differences.
    means: NDArray[np.float64]
    variances: NDArray[np.float64]
    weights: NDArray[np.float32]  # (streams, Gaussians, states)


def read_model(folder: Path) -> AcousticModel:
    phones, centre, independent = _definition((folder / "mdef").read_bytes())
    means, variances = (_gaussians((folder / n).read_bytes()) for n in ("means", "variances"))
    shape = *means.shape[1:3], len(centre)
    # The weights end their file, as negative logarithms of one byte.
    steps = np.fromfile(folder / "sendump", np.uint8)[-np.prod(shape) :].reshape(shape)
    weights = np.exp(-NATS * steps).astype(np.float32)
    triphone = np.arange(len(centre)) >= independent
    variances = np.maximum(variances, _VARIANCE_FLOOR)
    return AcousticModel(phones, centre, triphone, means, variances, weights)


def _gaussians(content: bytes) -> NDArray[np.float64]:
    start = content.index(b"endhdr\n") + 11  # past the mark of byte order
    phones, streams, count, width = np.frombuffer(content, "<i4", 4, start).tolist()
    values = np.frombuffer(
        content, "<f4", phones * streams * count * width, start + 4 * (4 + streams)
    )
    return values.reshape(phones, streams, count, width).astype(float)


def _definition(content: bytes) -> tuple[list[str], NDArray[np.intp], int]:
    """Return the phones, each state's centre phone, and how many states know no context.

    The file begins with a description of its own layout.
    """
    start = 12 + int(np.frombuffer(content, "<i4", 1, 8)[0])
    header = np.frombuffer(content, "<i4", 10, start).tolist()
    base, units, length, independent, states, _, sequences, _, nodes, _ = header
    names = content[start + 40 :].split(b"\0", base)[:base]
    start += 40 + -(-sum(len(name) + 1 for name in names) // 4) * 4 + 8 * nodes
    layout = np.dtype([("sequence", "<i4"), ("transitions", "<i4"), ("context", "u1", 4)])
    table = np.frombuffer(content, layout, units, start)
    tied = np.frombuffer(content, "<u2", sequences * length, start + table.nbytes + 4)
    phone = np.concatenate([np.arange(base), table["context"][base:, 1]])
    centre = np.empty(states, np.intp)
    centre[tied.reshape(sequences, length)[table["sequence"]]] = phone[:, None]
    return [name.decode() for name in names], centre, independent
