"""Simulated source spaces and studies with known answers.

As a script, in a project whose analysis `phones` has been run, it repeats the simulations of
docs/rsa.md with that analysis's machine states: ``python tests/rsa_simulation.py 100``.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
from builders import CHANNELS, event, write_run
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.signal import lfilter, resample_poly

from heschl.core.parallel import Workers
from heschl.formats.epochs import Presentations
from heschl.formats.states import States
from heschl.phonetics.features import PhoneTable
from heschl.rsa import models, permutations
from heschl.rsa.group import Listener
from heschl.rsa.maps import Analysis, fit_maps
from heschl.rsa.patches import in_space
from heschl.rsa.presentation import covariates, follows_order

WINDOW = 6  # frames
# A strip of cortex, 3 by 16 points that are 5 mm apart, and a place near each of its ends.
POSITIONS = 0.005 * np.array([(x, y, 0) for x in range(16) for y in range(3)])
PLACES = [POSITIONS[:, 0] < 0.016, POSITIONS[:, 0] > 0.059]
PATCHES = in_space(POSITIONS, 0.01)
WORDS, FRONT = [f"w{i}" for i in range(30)], ["Fz", "F3", "F4"]


def _patterns(data, points, window, frame, chosen):
    assert points[chosen].all()
    return torch.from_numpy(data[:, chosen, frame : frame + window]).transpose(0, 1)


def listener(data, items=None, points=None, window=WINDOW):
    """`data` is (items, points, frames), of which the masks say what it really has."""
    items = np.ones(len(data), bool) if items is None else items
    points = np.ones(data.shape[1], bool) if points is None else points
    return Listener(items, points, partial(_patterns, data[items], points, window))


def smooth(rng, *shape):
    """Unit noise that is correlated along its second axis."""
    values = gaussian_filter1d(rng.normal(size=shape), 1, axis=1, mode="wrap")
    return (values / values.std()).astype(np.float32)


def random_states(rng, phones, items, frames):
    own = {phone: smooth(rng, items, frames, 5) for phone in phones}
    labels = [f"word{i}" for i in range(items)]
    return States(labels, own, smooth(rng, items, frames, 5), {"by_phone": len(phones) > 1})


def noise(rng, items, frames):
    """(items, points, frames), correlated over space and time as source estimates are."""
    values = gaussian_filter(rng.normal(size=(items, 16, 3, frames)), (0, 0.7, 0.7, 1), mode="wrap")
    return (values / values.std()).reshape(items, -1, frames).astype(np.float32)


def plant(rng, data, code, place, lag, strength):
    """Add a random mixture of `code`, (items, frames, columns), `lag` frames later."""
    signal = (code @ rng.normal(size=(code.shape[2], place.sum()))).transpose(0, 2, 1)
    data[:, place, lag : lag + code.shape[1]] += strength * signal / signal.std()


def code_of(states, feature):
    """The states of a feature's phones, without the level that a correlation ignores."""
    features = models.features_of(states, PhoneTable())
    has = features.chi[features.names.index(feature)] > 0
    parts = [states.models[phone] for phone in np.array(features.models)[has]]
    parts = [part - part.mean((1, 2), keepdims=True) for part in parts]
    return np.concatenate([part / part.std() / part.shape[2] ** 0.5 for part in parts], axis=2)


def in_order(items, gap=0.8):
    """Each item once, by its number."""
    numbers = np.arange(items)
    return Presentations(numbers, 0 * numbers, gap * numbers, 0 * numbers, gap * numbers)


def drift(rng, items, frames):
    """Slow noise in one long recording, cut into epochs that overlap their neighbours by half."""
    hop = frames // 2
    signal = lfilter([0.1], [1, -0.995], rng.normal(size=(len(POSITIONS), hop * (items + 100))))
    return np.stack([signal[:, hop * i :][:, :frames] for i in range(90, 90 + items)])


class Study:
    """Model RDMs and their GLMs, to be fitted to any number of simulated groups."""

    def __init__(self, states, step=3, acoustics=False, presentation=False, relabel="shuffle"):
        self.features = models.features_of(states, PhoneTable())
        items, frames, _ = states.acoustics.shape
        order = covariates([in_order(items)], items)
        fixed = order if presentation else order[:0]
        spans = models.windows(frames, WINDOW, step)
        built = models.designs(states, self.features.models, spans, fixed, acoustics)
        designs, ranked = zip(*built, strict=True)
        self.shifted = relabel == "auto" and follows_order(sum(ranked), order, items)
        parts = designs, self.features.chi, step, [], []
        self._analysis = Analysis(*parts, np.empty((0, items)), not states.facts["by_phone"])

    def maps(self, group, lags, count, seed=0, patches=PATCHES):
        orders = permutations.draw(items := len(group[0]), count, seed)
        if self.shifted:
            orders = permutations.shifts(np.arange(items), count, seed)
        analysis = replace(self._analysis, lags=lags, tested=lags, orders=orders)
        listeners = [listener(data) for data in group]
        return fit_maps(listeners, patches, analysis, Workers(None), WINDOW)

    def test(self, *arguments, **options):
        maps = self.maps(*arguments, **options)
        return permutations.assess(maps.fits, maps.null)


def write_words(project, audio=False):
    """Write three listeners' EEG at 200 Hz, each with its own order of WORDS, and read it.

    The source `code` gives each word 300 ms of features, which are returned. The channels FRONT
    follow them 100 ms later. The words' phones, and their audio, are unrelated to both.
    """
    rng = np.random.default_rng(0)
    codes = dict(zip(WORDS, smooth(rng, len(WORDS), 30, 3), strict=True))
    phones = {word: rng.choice(["M", "N", "S", "Z", "AA", "IY"], 3) for word in WORDS}
    Path("study/stimuli").mkdir(parents=True)
    Path("arrays").mkdir()
    for word, code in codes.items():
        np.save(f"arrays/{word}.npy", code)
        soundfile.write(f"study/stimuli/{word}.wav", rng.normal(0, 0.05, 2400), 8000)
    for name in ("01", "02", "03"):
        data, events = 0.5 * rng.normal(size=(len(CHANNELS), 200 * (len(WORDS) + 4))), []
        for onset, word in enumerate(rng.permutation(WORDS), 2):
            response = resample_poly(codes[word], 2, 1).T
            data[[CHANNELS.index(c) for c in FRONT], 200 * onset + 21 : 200 * onset + 81] += (
                response
            )
            events.append(event(onset, 0.3, f"{word}.wav", word=word, phone="n/a"))
            for i, phone in enumerate(phones[word]):
                row = event(onset + i / 10, 0.1, "n/a", word="n/a", phone=phone)
                events.append(row | {"trial_type": "phone"})
        write_run(Path("study"), 1e-6 * data, 200, events, name)
    own = {"path": "arrays", "rate": 100, "silence": 0, "start": 0.005}
    project.set({"acoustics": {}, "arrays": {"baseline": own, "code": own}})
    project.set({"study.audio": "stimuli/{}" if audio else None})
    for command in (["data"], ["extract", "baseline"], ["extract", "code"]):
        project.heschl(*command)
    return codes


def main(studies):
    from heschl.core import paths
    from heschl.formats.epochs import open_epochs
    from heschl.formats.states import read_states

    with open_epochs(paths.epochs("phones")) as epochs:
        states = read_states(paths.states("phones"), epochs.digest)
    own = {phone: values[::2] for phone, values in states.models.items()}
    states = States(states.items[::2], own, states.acoustics[::2], states.facts)
    items, frames, _ = states.acoustics.shape
    rng, plain = np.random.default_rng(0), Study(states)
    names = np.array(plain.features.names)

    group, lags = [noise(rng, items, frames + 25) for _ in range(4)], [0, 5, 10, 15, 20, 25]
    planted = {"nasal": (PLACES[0], 5), "sibilant": (PLACES[1], 20)}
    for data in group:
        for feature, (place, lag) in planted.items():
            plant(rng, data, code_of(states, feature), place, lag, 0.5)
    test = plain.test(group, lags, 999)
    for feature, (place, lag) in planted.items():
        z, p = (each[:, names.tolist().index(feature)] for each in (test.z, test.p_family_wise))
        best, point = np.unravel_index(z.argmax(), z.shape)
        others = names[(test.p_family_wise[lags.index(lag)][:, place] <= 0.05).any(1)]
        print(f"{feature}, planted at {10 * lag} ms: peak at {10 * lags[best]} ms,", end=" ")
        print(f"in its place: {place[point]}, p = {p.min():g}. Significant there:", *others)

    mixed = rng.permutation(items)
    own = {phone: values[mixed] for phone, values in states.models.items()}
    mixed = States(states.items, own, states.acoustics[mixed], states.facts)
    defaults = {"presentation": True, "relabel": "auto"}
    cases = {
        "noise": {"defaults": Study(mixed, **defaults)},
        "drift, random order": {"no covariate": Study(mixed), "defaults": Study(mixed, **defaults)},
        "drift, alphabetical order": {
            "no covariate, shuffled": plain,
            "covariate, shuffled": Study(states, presentation=True),
            "defaults": Study(states, **defaults),
        },
        "acoustics": {"no covariate": plain, "acoustic covariates": Study(states, acoustics=True)},
    }
    for brain, fitted in cases.items():
        found = {name: np.zeros(2, int) for name in fitted}
        for seed in range(studies):
            group = [noise(rng, items, frames) for _ in range(4)]
            for data in group:
                if brain.startswith("drift"):
                    data += drift(rng, items, frames)
                if brain == "acoustics":
                    plant(rng, data, states.acoustics, PLACES[0], 0, 0.5)
            for name, study in fitted.items():
                test = study.test(group, [0], 99, seed)
                found[name] += [test.p_family_wise.min() <= 0.05, test.p_pooled.min() <= 0.05]
        for name, (strict, pooled) in found.items():
            print(f"{brain}; {name}: family-wise {strict}, pooled {pooled} of {studies}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
