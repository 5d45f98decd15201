"""A project's results in Python, as Eelbrain's and MNE's objects."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import mne
import numpy as np
from eelbrain import UTS, Categorial, Dataset, Factor, NDVar, Sensor, Var, combine
from numpy.typing import NDArray

from heschl.core import paths
from heschl.core.errors import InputError, suggest
from heschl.core.names import BASELINE, SECTIONS
from heschl.core.params import Params
from heschl.dsp.predict import predict
from heschl.formats.features import open_features
from heschl.formats.fits import Fits, open_all_fits, open_fits
from heschl.formats.hdf5 import require_same
from heschl.formats.provenance import hash_hdf5_file, iter_mismatches
from heschl.formats.responses import open_responses


def _validate_provenance(params: Params) -> None:
    """Refuse fits whose inputs have been replaced, and warn of settings that were edited since."""
    sources = [name for section in SECTIONS for name in params.names(section)]
    record_paths = [paths.get_record_path("trf", source).as_posix() for source in sources]
    fit_paths = [paths.fits(source).as_posix() for source in sources]
    get_digest = partial(hash_hdf5_file, params.path.parent)
    mismatches = list(iter_mismatches(record_paths, fit_paths, params, get_digest))
    for mismatch in mismatches:
        if not mismatch.is_setting:
            raise InputError(mismatch.message)
    if mismatches:
        warnings.warn(mismatches[0].message, stacklevel=3)


class Results:
    """The fits of the project in `folder`. Each call reads what it needs from the files."""

    def __init__(self, folder: str | Path = ".") -> None:
        self._folder = Path(folder).absolute()
        params = Params(self._folder / "params.yaml")
        _validate_provenance(params)
        with open_responses(self._folder / paths.RESPONSES) as responses:
            self.rate, self.simulated = responses.rate, responses.simulated
            self._digest, self._soundtracks = responses.digest, responses.soundtracks
            self._listeners = {listener.name: listener for listener in responses.listeners}
        with open_all_fits(params, self._digest) as every:
            fits = every[BASELINE]
            self._protocol, self._channels = fits.protocol, fits.channels
            self._lags = UTS(fits.lags[0], 1 / self.rate, len(fits.lags))
            self._sources = {name: each.source for name, each in every.items()}
        self.predictors, self.listeners = list(self._sources), list(self._listeners)

    def scores(self) -> Dataset:
        """A case for each predictor and listener, with the means over folds and channels."""
        cases = [(name, listener) for name in self.predictors for listener in self.listeners]
        values = [self._scores(*case) for case in cases]
        data = Dataset(info={"simulated": self.simulated})
        data["predictor"] = Factor([name for name, _ in cases])
        data["listener"] = Factor([listener for _, listener in cases], random=True)
        for key in values[0]:
            data[key] = Var([case[key].mean() for case in values])
        return data

    def dataset(self, predictor: str, joint: bool = False) -> Dataset:
        """A case for each listener, with scores and TRF at the channels that all of them have."""
        first = self.listeners[0]
        names = [n for n in self._channels[first] if all(n in c for c in self._channels.values())]
        # Electrodes inside two heads are never the same, whatever they are called.
        points = [listener.points for listener in self._listeners.values()]
        names = [name for name in names if len({own[name] for own in points}) == 1]
        if not names:
            raise InputError("The listeners share no channel. Load each one's `trf` on its own.")
        sensors, columns = self._sensors(first, names), {}
        for listener in self.listeners:
            picks = [self._channels[listener].index(name) for name in names]
            trf = self.trf(predictor, listener, joint)
            scores = self._scores(predictor, listener)
            case = {key: NDVar(rho[picks], (sensors,)) for key, rho in scores.items()}
            case["trf"] = NDVar(trf.x[:, picks], (trf.dims[0], sensors, self._lags))
            columns[listener] = case
        data = Dataset({"listener": Factor(self.listeners, random=True)})
        data.info["simulated"] = self.simulated
        for key in columns[first]:
            data[key] = combine([case[key] for case in columns.values()])
        return data

    def trf(self, predictor: str, listener: str, joint: bool = False) -> NDVar:
        """(feature, sensor, time), in the response's SI unit per standard deviation."""
        with self._fits(predictor, listener, joint) as fits:
            values, names = fits.trf(predictor, listener, joint), fits.columns(predictor)
            if joint:
                names = [f"{BASELINE}: {name}" for name in fits.partner_columns] + names
        dims = (Categorial("feature", names), self._sensors(listener), self._lags)
        return NDVar(values.transpose(1, 2, 0).astype(float), dims, predictor)

    def evoked(self, predictor: str, listener: str, joint: bool = False) -> list[mne.Evoked]:
        """The TRF of each feature, which the `comment` names."""
        trf, names = self.trf(predictor, listener, joint), self._channels[listener]
        sensors, picks = self._listeners[listener].sensors, self._picks(listener, names)
        info = mne.create_info(names, self.rate, [sensors.types[i] for i in picks])
        info["dev_head_t"] = mne.transforms.Transform("meg", "head")  # positions are the head's
        for channel, position in zip(info["chs"], sensors.positions[picks], strict=True):
            channel["loc"][:3] = position
        return [
            mne.EvokedArray(values, info, self._lags.tmin, comment=name, verbose="error")
            for name, values in zip(trf.dims[0].values, trf.x, strict=True)
        ]

    def held_out(self, predictor: str, listener: str, joint: bool = False) -> list[Dataset]:
        """For each hearing of a soundtrack: `fold`, `response` and `prediction` by scored sample.

        Each sample is predicted by the fit that left its fold out, without the intercept.
        """
        with self._fits(predictor, listener, joint) as fits:
            weights = fits.weights(predictor, listener, joint)
            segments = self._listeners[listener].segments
            folds = [fits.folds(listener, i) for i in range(len(segments))]
        picks, sensors = self._picks(listener, self._channels[listener]), self._sensors(listener)
        first_lag, result = round(self._lags.tmin * self.rate), []
        for i, (segment, labels) in enumerate(zip(segments, folds, strict=True)):
            names = [BASELINE] * joint + [predictor]
            x = np.hstack([self._values(name, segment.soundtrack) for name in names])
            rows = np.flatnonzero(labels >= 0)
            prediction = np.empty((len(rows), len(picks)))
            for fold, own in enumerate(weights):
                mine = labels[rows] == fold
                prediction[mine] = predict(x, own, first_lag, rows[mine])
            with open_responses(self._folder / paths.RESPONSES) as responses:
                response = responses.data(listener, i)[rows[:, None], picks].astype(float)
            data = Dataset({"time": Var(rows / self.rate), "fold": Var(labels[rows].astype(int))})
            data["response"] = NDVar(response, ("case", sensors))
            data["prediction"] = NDVar(prediction, ("case", sensors))
            data.info.update(run=segment.run, soundtrack=segment.soundtrack)
            result.append(data)
        return result

    def _scores(self, predictor: str, listener: str) -> dict[str, NDArray]:
        """By channel."""
        with self._fits(BASELINE, listener) as fits:
            baseline = fits.fit(BASELINE, listener).rho.mean(0)
        with self._fits(predictor, listener) as fits:
            rho, unique = fits.fit(predictor, listener).rho.mean(0), np.zeros_like(baseline)
            if predictor != BASELINE:
                unique = fits.joint(predictor, listener).unique_rho.mean(0)
        return {"rho_cv": rho, "delta_rho": rho - baseline, "unique_rho": unique}

    def _values(self, predictor: str, soundtrack: int) -> NDArray:
        path = self._folder / paths.predictors(self._sources[predictor])
        with open_features(path, self._soundtracks) as features:
            return features.values(predictor, soundtrack)

    def _picks(self, listener: str, names: list[str]) -> list[int]:
        return [self._listeners[listener].sensors.names.index(name) for name in names]

    def _sensors(self, listener: str, names: list[str] | None = None) -> Sensor | Categorial:
        names = names or self._channels[listener]
        positions = self._listeners[listener].sensors.positions[self._picks(listener, names)]
        known = np.isfinite(positions).all()  # Eelbrain's sensors must all have a place
        return Sensor(positions, names) if known else Categorial("sensor", names)

    @contextmanager
    def _fits(self, predictor: str, listener: str, joint: bool = False) -> Iterator[Fits]:
        for name, known in ((predictor, self.predictors), (listener, self.listeners)):
            if name not in known:
                raise InputError(f"There are no results for {name!r}. {suggest(str(name), known)}")
        if joint and predictor == BASELINE:
            raise InputError("joint is True, but the baseline has no joint fit. Leave it out.")
        with open_fits(path := self._folder / paths.fits(self._sources[predictor])) as fits:
            require_same(path, fits.protocol, self._protocol, "settings than when it was opened")
            yield fits
