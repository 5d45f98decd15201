"""Fits: the cross-validated TRFs of one source's predictors, for every listener."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.names import BASELINE, SECTIONS
from heschl.core.params import Params
from heschl.formats.hdf5 import Format, read_text, require_same, write_text

FORMAT = Format("fits", 1)
_EVERY = slice(None)
_LIBRARIES = ("heschl", "eelbrain", "mne", "mne-bids", "numpy", "scipy", "torch")


Kind = Literal["alone", "joint", "shifted"]


@dataclass(frozen=True)
class ListenerFit:
    """A predictor alone. Boosting has NaN for lambdas, and no candidates."""

    rho: NDArray  # (folds, channels)
    lambdas: NDArray  # (folds,)
    grid: NDArray  # (candidates,)
    curves: NDArray  # (folds, candidates): mean correlation in the inner folds
    speech_rho: NDArray | None = None  # as rho, on running speech; None where there is too little


@dataclass(frozen=True)
class JointFit:
    """A predictor with the baseline. An infinite lambda switches its group off."""

    rho: NDArray  # (folds, channels)
    unique_rho: NDArray  # (folds, channels): rho minus the baseline's; exactly 0 where it is off
    lambdas: NDArray  # (folds, 2): the baseline's, then the predictor's
    anchors: NDArray  # (folds, anchors): the baseline's candidates
    grid: NDArray  # (candidates,): the predictor's, starting with infinity
    curves: NDArray  # (folds, anchors, candidates)
    speech_rho: NDArray | None = None
    speech_unique_rho: NDArray | None = None


def _key(predictor: str, listener: str, kind: Kind) -> str:
    return f"predictors/{predictor}/listeners/{listener}/{kind}"


def read_fit[F: (ListenerFit, JointFit)](
    file: h5py.File, form: type[F], predictor: str, listener: str, kind: Kind
) -> F:
    group = file[_key(predictor, listener, kind)]
    return form(**{f.name: group[f.name][()] for f in fields(form) if f.name in group})


class FitWriter:
    def __init__(self, file: h5py.File) -> None:
        self.file = file

    def add_listener(
        self, listener: str, channels: list[str], flat: list[str], folds: Sequence[NDArray]
    ) -> None:
        group = self.file.create_group(f"listeners/{listener}")
        write_text(group, "channels", channels)
        write_text(group, "flat", flat)
        for i, labels in enumerate(folds):
            group[f"folds/{i}"] = labels.astype(np.int8)

    def add_fit(
        self,
        predictor: str,
        listener: str,
        kind: Kind,
        fit: ListenerFit | JointFit,
        weights: NDArray,
    ) -> None:
        """Weights of size zero are not stored."""
        group = self.file.create_group(_key(predictor, listener, kind))
        group.update({name: value for name, value in vars(fit).items() if value is not None})
        if weights.size:
            group["weights"] = weights.astype(np.float32)

    def add_trf(self, predictor: str, listener: str, kind: Kind, trf: NDArray) -> None:
        self.file[f"{_key(predictor, listener, kind)}/trf"] = trf.astype(np.float32)

    def add_null(self, predictor: str, listener: str, shift: int, row: NDArray) -> None:
        self.file[f"predictors/{predictor}/listeners/{listener}/null/{shift}"] = row

    def add_null_trfs(self, predictor: str, channels: list[str], trfs: NDArray) -> None:
        group = self.file.create_group(f"predictors/{predictor}/null_trfs")
        write_text(group, "channels", channels)
        group["values"] = trfs.astype(np.float32)

    def describe(
        self, predictor: str, columns: list[str], definition: dict[str, Any], partner: str | None
    ) -> None:
        """`partner` is the predictor whose columns come first in this one's joint fits."""
        group = self.file.require_group(f"predictors/{predictor}")
        write_text(group, "columns", columns)
        group.attrs.update(definition=json.dumps(definition), partner=partner or "")

    def set_partner_columns(self, columns: list[str]) -> None:
        write_text(self.file, "partner_columns", columns)

    def set_trf_lambda(self, predictor: str, relative: float) -> None:
        self.file[f"predictors/{predictor}"].attrs["trf_lambda"] = relative


@contextmanager
def write_fits(
    path: Path, protocol: str, responses: str, settings: dict[str, Any], lags: NDArray
) -> Iterator[FitWriter]:
    with FORMAT.create(path) as file:
        file.attrs.update(protocol=protocol, responses=responses, settings=json.dumps(settings))
        file.attrs["versions"] = json.dumps({name: version(name) for name in _LIBRARIES})
        file["lags"] = lags
        file.create_group("predictors")
        yield FitWriter(file)


class Fits:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.source = Path(file.filename).stem
        self.protocol: str = file.attrs["protocol"]
        self.responses: str = file.attrs["responses"]
        self.settings: dict[str, Any] = json.loads(file.attrs["settings"])
        self.versions: dict[str, str] = json.loads(file.attrs["versions"])
        self.lags: NDArray = file["lags"][()]
        self.predictors = list(file["predictors"])
        self.channels = {name: read_text(g, "channels") for name, g in file["listeners"].items()}
        self.flat = {name: read_text(g, "flat") for name, g in file["listeners"].items()}
        # The first features of every joint fit here: the baseline's, or a partition's first's.
        self.partner_columns = read_text(file, "partner_columns")

    def definition(self, predictor: str) -> dict[str, Any]:
        return json.loads(self._file[f"predictors/{predictor}"].attrs["definition"])

    def columns(self, predictor: str) -> list[str]:
        return read_text(self._file[f"predictors/{predictor}"], "columns")

    def partner(self, predictor: str) -> str | None:
        """The predictor that this one was also fitted together with, if any."""
        return self._file[f"predictors/{predictor}"].attrs["partner"] or None

    def trf_lambda(self, predictor: str) -> float | None:
        """The relative lambda of the displayed TRFs. Boosting has none."""
        value = self._file[f"predictors/{predictor}"].attrs.get("trf_lambda")
        return None if value is None else float(value)

    def fit(self, predictor: str, listener: str) -> ListenerFit:
        return read_fit(self._file, ListenerFit, predictor, listener, "alone")

    def joint(self, predictor: str, listener: str) -> JointFit:
        return read_fit(self._file, JointFit, predictor, listener, "joint")

    def shifted(self, predictor: str, listener: str) -> JointFit:
        """The joint fit with a time-shifted copy in the predictor's place."""
        return read_fit(self._file, JointFit, predictor, listener, "shifted")

    def null(self, predictor: str, listener: str) -> NDArray | None:
        """(shifts, channels): the baseline's rho_cv, or another's unique_rho, once shifted."""
        stored = self._file[f"predictors/{predictor}/listeners/{listener}"].get("null")
        return (
            None if stored is None else np.array([stored[str(n)][()] for n in range(len(stored))])
        )

    def null_trfs(self, predictor: str) -> tuple[list[str], NDArray] | None:
        """Channels, and the shifted baseline's mean TRFs: (shifts, lags, features, channels)."""
        group = self._file[f"predictors/{predictor}"].get("null_trfs")
        return None if group is None else (read_text(group, "channels"), group["values"][()])

    def partition(self, listener: str) -> tuple[NDArray, NDArray, NDArray]:
        """In a partition's file: rho of the first predictor, of the second, and of both."""
        first, second = self.pair
        alone = [self.fit(name, listener).rho for name in (first, second)]
        return alone[0], alone[1], self.joint(second, listener).rho

    @property
    def pair(self) -> tuple[str, str]:
        """In a partition's file: the names of the first predictor and of the second."""
        first, second = sorted(self.predictors, key=lambda name: self.partner(name) is not None)
        return first, second

    def folds(self, listener: str, segment: int) -> NDArray[np.int8]:
        """The fold of each sample of one of the listener's segments, or -1."""
        return self._file[f"listeners/{listener}/folds/{segment}"][()]

    def weights(
        self, predictor: str, listener: str, joint: bool = False, fold: int | slice = _EVERY
    ) -> NDArray[np.float32]:
        """(folds, lags, features, channels), each fitted without that fold.

        In a joint fit, the features are `partner_columns` and then the predictor's own.
        """
        return self._file[_key(predictor, listener, "joint" if joint else "alone")]["weights"][fold]

    def trf(self, predictor: str, listener: str, joint: bool = False) -> NDArray:
        """(lags, features, channels), from all folds, at one lambda for all listeners."""
        return self._file[_key(predictor, listener, "joint" if joint else "alone")]["trf"][()]


@contextmanager
def open_fits(path: Path) -> Iterator[Fits]:
    with FORMAT.open(path) as file:
        yield Fits(file)


@contextmanager
def open_all_fits(params: Params, responses: str) -> Iterator[dict[str, Fits]]:
    """Each predictor's file, the baseline's first, held to one protocol and those responses."""
    # From the settings and not from the disk, where removed sources leave their files.
    sources = [name for section in SECTIONS for name in params.names(section)]
    every: dict[str, Fits] = {}
    with ExitStack() as files:
        for source in sorted(sources, key=lambda name: name != BASELINE):
            fits = files.enter_context(open_fits(path := params.path.parent / paths.fits(source)))
            require_same(path, fits.responses, responses, "responses")
            expected = every.get(BASELINE, fits).protocol
            require_same(path, fits.protocol, expected, "lags, folds or lambdas than the baseline")
            for name in sorted(fits.predictors, key=_natural):
                if every.setdefault(name, fits) is not fits:
                    raise InputError(f"Two predictors are called {name!r}. Rename {source!r}.")
        yield every


def _natural(name: str) -> str:
    """Sorts layer2 before layer10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(10), name)
