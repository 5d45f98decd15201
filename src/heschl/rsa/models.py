"""From machine states to dynamic model RDMs, and the GLM of each window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.formats.states import FRAME_RATE, States
from heschl.phonetics.features import PhoneTable
from heschl.rsa.glm import Design, ranks
from heschl.rsa.searchlight import correlation_rdm


@dataclass(frozen=True)
class Features:
    """What is mapped: phonetic features or, without phones, the one model itself."""

    names: list[str]
    models: list[str]
    chi: NDArray[np.float64]  # (features, models)
    unlisted: list[str]  # phones that the table lacks, and that are left out


def features_of(states: States, table: PhoneTable) -> Features:
    if not states.facts["by_phone"]:
        return Features([*states.models], [*states.models], np.ones((1, 1)), [])
    rows = table.look_up(states.models)
    phones = [phone for phone in states.models if phone in rows]
    chi = np.array([rows[phone] for phone in phones]).T
    if len(phones) < 3 or not chi.any():
        raise InputError(
            f"study.phone_table gives features to too few of the phones {' '.join(states.models)}. "
            "Add rows for at least three."
        )
    if not (binary := np.isin(chi, (0, 1)).all(1)).all():
        raise InputError(
            f"study.phone_table: {table.features[binary.argmin()]!r} has values other than 0 and "
            "1. For RSA, say whether each phone has the feature."
        )
    names = [name for name, row in zip(table.features, chi, strict=True) if row.any()]
    return Features(names, phones, chi[chi.any(1)], [p for p in states.models if p not in rows])


def windows(frames: int, window: int, step: int) -> list[slice]:
    return [slice(first, first + window) for first in range(0, frames - window + 1, step)]


def model_rdms(states: States, names: Sequence[str], frames: slice) -> NDArray[np.float64]:
    """Return (names, pairs): correlation distances between the window's frames, joined."""
    return np.stack([_rdm(states.models[name], frames, name, states.items) for name in names])


def _joined(values: NDArray, frames: slice) -> torch.Tensor:
    return torch.from_numpy(values[:, frames].reshape(len(values), -1).astype(float))


def _rdm(values: NDArray, frames: slice, name: str, items: list[str]) -> NDArray[np.float64]:
    patterns = _joined(values, frames)
    if not (varies := patterns.amax(1) > patterns.amin(1)).all():
        raise InputError(
            f"The states of {name!r} are constant or NaN during {items[varies.int().argmin()]!r} "
            f"from {frames.start / FRAME_RATE:g} s, so they have no correlation. "
            "Choose a source with more columns, or a longer window."
        )
    return correlation_rdm(patterns).numpy()


def acoustic_rdms(states: States, frames: slice) -> NDArray[np.float64]:
    """(2, pairs): correlation distance hears the spectrum's shape, and Euclidean its level too."""
    shape = _rdm(states.acoustics, frames, "baseline", states.items)
    return np.stack([shape, torch.pdist(_joined(states.acoustics, frames)).numpy()])


def designs(
    states: States, names: Sequence[str], spans: list[slice], fixed: NDArray, acoustics: bool
) -> Iterator[tuple[Design, NDArray[np.float32]]]:
    """Yield each window's GLM and its ranked model RDMs. All have the covariates `fixed`."""
    spearman = not states.facts["by_phone"]
    for frames in spans:
        rdms = model_rdms(states, names, frames)
        ranked, covariates = ranks(rdms), fixed
        if acoustics:
            own = acoustic_rdms(states, frames)
            covariates = np.concatenate([fixed, ranks(own) if spearman else own])
        try:
            yield Design(names, ranked if spearman else rdms, covariates), ranked
        except InputError as error:
            raise InputError(
                f"In the window from {frames.start / FRAME_RATE:g} s, {error}. Use more words or "
                "fewer covariates, another source, or a phone table without that phone."
            ) from None
