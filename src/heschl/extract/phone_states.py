"""Phone states read out of any features, as a GMM-HMM has them of cepstra.

Each third of each phone is a Gaussian, with one covariance for all. They are fitted to the
study's sounds and their phone labels, and never see a response.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from heschl.core.errors import InputError
from heschl.formats.soundtracks import Mark

MIN_TOKENS, _MAX_TOKENS = 10, 300  # of a phone
_THIRDS = np.array([1, 3, 5]) / 6
_LONGEST = 0.2  # seconds, for a phone that is known only to end before the next


class PhoneStates:
    def __init__(self) -> None:
        self._tokens: dict[str, list[NDArray]] = defaultdict(list)

    def add(self, phones: Sequence[Mark], values: NDArray, rate: float, start: float) -> None:
        """Note a soundtrack's (frames, columns), of which the first is at `start` seconds."""
        gaps = np.diff([phone.onset for phone in phones], append=np.inf)
        for phone, gap in zip(phones, gaps, strict=True):
            if len(own := self._tokens[phone.label]) < _MAX_TOKENS:
                times = phone.onset + _THIRDS * (phone.duration or min(gap, _LONGEST))
                own.append(values.take(np.rint((times - start) * rate).astype(int), 0, mode="clip"))

    def read(self, patterns: NDArray) -> dict[str, NDArray[np.float32]]:
        """From (..., columns) to each phone's (..., 3) log likelihoods, less their mean's."""
        phones = sorted(p for p, tokens in self._tokens.items() if len(tokens) >= MIN_TOKENS)
        if len(phones) < 2:
            raise InputError(
                f"states.by_phone is true, but {len(phones)} phones of the study occur "
                f"{MIN_TOKENS} times or more. Set study.phone_column or study.transcripts."
            )
        samples = np.concatenate([self._tokens[phone] for phone in phones], dtype=float)
        number = np.repeat(np.arange(len(phones)), [len(self._tokens[phone]) for phone in phones])
        states = 3 * number[:, None] + np.arange(3)
        mean, equal = samples.mean((0, 1)), np.full(3 * len(phones), 1 / (3 * len(phones)))
        model = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=equal)
        model.fit((samples - mean).reshape(states.size, -1), states.ravel())
        logs = ((patterns - mean) @ model.coef_.T + model.intercept_).astype(np.float32)
        return dict(zip(phones, np.split(logs, len(phones), axis=-1), strict=True))
