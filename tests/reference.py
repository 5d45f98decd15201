"""Nested ridge the slow and obvious way, on the explicit lagged matrix."""

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge


def lagged(x, lags):
    """Return (time, lags * features), with zeros outside the segment."""
    rows = np.zeros((len(x), len(lags), x.shape[1]))
    for i, lag in enumerate(lags):
        source = np.arange(len(x)) - lag
        inside = (source >= 0) & (source < len(x))
        rows[inside, i] = x[source[inside]]
    return rows.reshape(len(x), -1)


class Explicit:
    """The lagged matrix, with the rows of every outer and inner fold. `gap` is in samples."""

    def __init__(self, x, y, folds, lags, gap=0):
        self.z = np.concatenate([lagged(segment, lags) for segment in x])
        self.target = np.concatenate(y).astype(float)
        self.fold = np.concatenate(
            [np.broadcast_to(f, len(s)) for f, s in zip(folds, x, strict=True)]
        )
        self.time = np.concatenate([np.arange(len(s)) + 10**7 * i for i, s in enumerate(x)])
        self.shape, self.gap = (len(lags), x[0].shape[1], -1), gap

    def clear_of(self, held_out):
        near = self.time[held_out, None] + np.arange(-self.gap, self.gap + 1)
        return (self.fold >= 0) & ~np.isin(self.time, near)

    def splits(self):
        """Yield each fold's training rows, test rows, and inner (training, validation) rows."""
        fold = self.fold
        numbers = np.unique(fold[fold >= 0])
        for number in numbers:
            train, others = self.clear_of(fold == number), numbers[numbers != number]
            if len(others) == 1:
                rows = np.flatnonzero(fold == others[0])
                first = np.isin(np.arange(len(fold)), rows[: len(rows) // 2])
                inner = [first, (fold == others[0]) & ~first]
            else:
                inner = [np.isin(fold, g) for g in np.array_split(others, min(4, len(others)))]
            yield train, fold == number, [(train & self.clear_of(r), train & r) for r in inner]

    def score(self, train, test, value):
        """Return rho and weights. `value` is lambda, or an array with one for each feature."""
        scale = 1.0
        if np.ndim(value):  # a penalty for each feature is a scale for each, at lambda 1
            scale, value = np.tile(np.asarray(value, float) ** -0.5, self.shape[0]), 1
        model = Ridge(value, solver="svd") if value else LinearRegression(tol=1e-9)
        model.fit(self.z[train] * scale, self.target[train])
        guess = self.z[test] * scale @ np.atleast_2d(model.coef_).T
        rho = [np.corrcoef(a, b)[0, 1] for a, b in zip(guess.T, self.target[test].T, strict=True)]
        return np.array(rho), (np.atleast_2d(model.coef_) * scale).T.reshape(self.shape)

    def best(self, inner, candidates):
        curve = [np.mean([self.score(*rows, value)[0] for rows in inner]) for value in candidates]
        return int(np.argmax(curve >= np.max(curve) - 1e-12))


def nested_ridge(x, y, folds, lags, lambdas, gap=0):
    """Return rho, lambdas and weights by fold."""
    data, results = Explicit(x, y, folds, lags, gap), []
    for train, test, inner in data.splits():
        best = lambdas[data.best(inner, lambdas)]
        rho, weights = data.score(train, test, best)
        results.append((rho, best, weights))
    return [np.array(column) for column in zip(*results, strict=True)]


def nested_banded(base, x, y, folds, lags, anchors, lambdas, gap=0, search="sequential"):
    """The same for two groups. An infinite lambda leaves its group out."""
    data = Explicit([np.hstack(pair) for pair in zip(base, x, strict=True)], y, folds, lags, gap)
    widths, results = [base[0].shape[1], x[0].shape[1]], []
    for train, test, inner in data.splits():
        tried = anchors
        if search == "sequential":
            tried = [anchors[data.best(inner, [np.repeat([a, np.inf], widths) for a in anchors])]]
        pairs = [(anchor, value) for value in lambdas for anchor in tried]
        best = pairs[data.best(inner, [np.repeat(pair, widths) for pair in pairs])]
        rho, weights = data.score(train, test, np.repeat(best, widths))
        results.append((rho, best, weights))
    return [np.array(column) for column in zip(*results, strict=True)]
