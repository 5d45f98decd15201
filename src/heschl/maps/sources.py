"""Held-out correlations in source space, from the fits to the sensors.

An inverse operator K is linear, and so is a ridge fit in its responses. The TRF of the sources
K y is therefore K times the sensors' TRF, and its score needs only three (channels, channels)
sums of products of the sensors' predictions and responses. Those follow from the moments.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.names import BASELINE
from heschl.core.params import Params
from heschl.formats.features import Features, open_features
from heschl.formats.fits import Fits, open_all_fits
from heschl.formats.responses import Listener, Responses, open_responses
from heschl.formats.spaces import Inverse, open_space
from heschl.nets.device import choose_device, task_size
from heschl.trf.batches import Term, grouped
from heschl.trf.gram import Gram
from heschl.trf.memory import Job
from heschl.trf.moments import Design


class Sources:
    """The sources of one listener during one fold. `recorded` is (time, channels)."""

    def __init__(self, kernel: Tensor, recorded: Tensor) -> None:
        """`kernel` is (sources, components, channels)."""
        self._kernel = kernel
        centred = recorded - recorded.mean(0)
        self._variance = self._through(centred.T @ centred)

    def correlation(self, predicted: Tensor, product: Tensor) -> NDArray:
        """Pearson's at each source, its components pooled; 0 for a constant prediction.

        The arguments are the centred sums of the sensors' predictions with themselves, and with
        the responses.
        """
        scale = (self._through(predicted) * self._variance).clamp(min=0).sqrt()
        return torch.where(scale > 0, self._through(product) / scale, 0).cpu().numpy()

    def _through(self, products: Tensor) -> Tensor:
        return (self._kernel @ products).mul_(self._kernel).sum((1, 2))


def map_size(every: Mapping[str, Fits], listener: Listener) -> float:
    """The bytes that `map_listener` needs, roughly."""
    samples, base = sum(len(s.valid) for s in listener.segments), every[BASELINE]
    features = len(base.columns(BASELINE)) + max(len(f.columns(n)) for n, f in every.items())
    return task_size(
        2 * Job(samples, len(listener.sensors.names), features, len(base.lags), 1).size
    )


def map_listener(
    params: Params, space: str, listener: Listener
) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """By predictor, rho_cv and unique_rho at the points that the group shares."""
    alone, unique, project_directory = {}, {}, params.path.parent
    with ExitStack() as files:
        responses = files.enter_context(open_responses(project_directory / paths.RESPONSES))
        every = files.enter_context(open_all_fits(params, responses.digest))
        inverse = files.enter_context(open_space(project_directory / paths.space(space))).inverse(
            listener.name
        )
        features = {
            name: files.enter_context(
                open_features(project_directory / paths.predictors(name), responses.soundtracks)
            )
            for name in {fits.source for fits in every.values()}
        }
        reached = np.where(inverse.morph.sum(1) > 0, 1, np.nan)
        for predictor, rho, gain in _scores(every, features, responses, listener, inverse):
            alone[predictor] = reached * (inverse.morph @ rho)
            if gain is not None:
                unique[predictor] = reached * (inverse.morph @ gain)
    return alone, unique


def _scores(
    every: Mapping[str, Fits],
    features: Mapping[str, Features],
    responses: Responses,
    listener: Listener,
    inverse: Inverse,
) -> Iterator[tuple[str, NDArray, NDArray | None]]:
    """Each predictor's rho_cv and, but for the baseline, its unique_rho, by source."""
    name, base, device = listener.name, every[BASELINE], choose_device()
    if lacking := [channel for channel in inverse.channels if channel not in base.channels[name]]:
        raise InputError(
            f"The inverse of listener {name} needs {', '.join(lacking)}, which is flat in a fold. "
            "Mark it bad in channels.tsv."
        )
    recorded = [listener.sensors.names.index(channel) for channel in inverse.channels]
    fitted = [base.channels[name].index(channel) for channel in inverse.channels]
    y = [responses.data(name, i).take(recorded, 1) for i in range(len(listener.segments))]
    labels = [base.folds(name, i) for i in range(len(y))]
    lags = range(*(round(lag * responses.rate) + n for n, lag in enumerate(base.lags[[0, -1]])))
    kernel, folds = torch.as_tensor(inverse.kernel, device=device), []
    for fold in range(base.settings["folds"]):
        heard = np.vstack([part[own == fold] for part, own in zip(y, labels, strict=True)])
        folds.append(Sources(kernel, torch.as_tensor(heard, device=device).double()))

    def values(predictor: str, soundtrack: int) -> NDArray:
        return features[every[predictor].source].values(predictor, soundtrack)

    items = {item.name: item for file in features.values() for item in file.sets}
    baseline = None
    for terms in grouped([Term(every[p].source, items[p]) for p in list(every)[1:]]) or [[]]:
        group = [term.name for term in terms]
        names = [BASELINE, *group]
        x = [np.hstack([values(p, s.soundtrack) for p in names]) for s in listener.segments]
        design = Design(x, [y], lags, 0, device)
        line = design.spread(labels, np.int8(-1))
        bounds = np.cumsum([0, *(len(every[p].columns(p)) for p in names)]).tolist()
        own = dict(zip(names, (list(range(*pair)) for pair in pairwise(bounds)), strict=True))
        models = [(BASELINE, False)] * (baseline is None)
        models += [(predictor, joint) for predictor in group for joint in (False, True)]
        rho = {model: np.empty((len(folds), len(kernel))) for model in models}
        for k, sources in enumerate(folds):
            moments = design.moments(line == k)
            gram, covariance = Gram.of(design, moments), moments.covariance()
            for predictor, joint in models:
                columns = own[BASELINE] * joint + own[predictor]
                stored = every[predictor].weights(predictor, name, joint, k)[..., fitted]
                weights = torch.as_tensor(stored, device=device).double()
                sides = gram.select(columns).apply(weights), covariance[:, columns]
                sums = (weights.flatten(0, 1).T @ side.flatten(0, 1) for side in sides)
                rho[predictor, joint][k] = sources.correlation(*sums)
        if baseline is None:
            baseline = rho[BASELINE, False]
            yield BASELINE, baseline.mean(0), None
        for predictor in group:
            # Where the predictor is switched off, the difference would be rounding error.
            off = np.isinf(every[predictor].joint(predictor, name).lambdas[:, 1:])
            gain = np.where(off, 0, rho[predictor, True] - baseline)
            yield predictor, rho[predictor, False].mean(0), gain.mean(0)
