import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from builders import event, write_run
from scipy.special import logsumexp
from scipy.stats import norm

from heschl.core import paths
from heschl.core.tables import read_table
from heschl.demo.unpack import SPEECH
from heschl.dsp.audio_rate import at_rate
from heschl.extract.phone_states import PhoneStates
from heschl.formats.epochs import open_epochs
from heschl.formats.features import open_features
from heschl.formats.soundtracks import Mark, open_soundtracks
from heschl.formats.states import read_states
from heschl.gmm import sphinx
from heschl.gmm.files import NATS, read_model
from heschl.gmm.likelihoods import Mixtures, observations
from heschl.phonetics.features import PhoneTable


@pytest.fixture(scope="module")
def model():
    return read_model(sphinx.model_folder())


@pytest.fixture(scope="module")
def words():
    """Twenty of the demo's synthetic words at 16 kHz, of which ten begin with s or sh."""
    samples, rate = soundfile.read(SPEECH / "ljspeech.opus", dtype="float32")
    found = {
        row["text"]: samples[int(row["start"]) : int(row["stop"])]
        for row in read_table(SPEECH / "tokens.csv", ["text"])
        if row["speaker"] == "ljspeech"
    }
    chosen = [word for letter in "sm" for word in [w for w in found if w[0] == letter][:10]]
    return {word: 0.3 * at_rate(found[word], rate, sphinx.AUDIO_RATE) for word in chosen}


def test_the_model_has_its_phones_and_its_weights_sum_to_one(model):
    assert set(model.phones) - set(PhoneTable().rows) == {"SIL", "+NSN+", "+SPN+"}
    assert (len(model.centre), model.triphone.sum()) == (5126, 5000)
    np.testing.assert_allclose(model.weights.sum(1), 1, atol=0.12)  # they are stored in one byte


def test_likelihoods_are_those_of_the_mixtures(model, words):
    cepstra = sphinx.cepstra(next(iter(words.values())))
    observed = observations(cepstra - cepstra.mean(0))[::5]
    found = Mixtures(model)(observed)
    for p in map(model.phones.index, ("AA", "S", "ZH")):
        spread = np.sqrt(model.variances[p])
        logs = norm.logpdf(observed[:, :, None], model.means[p], spread).sum(-1)
        weights = model.weights[:, :, (model.centre == p) & model.triphone]
        expected = logsumexp(logs[..., None] + np.log(weights), axis=2).sum(1)
        np.testing.assert_allclose(found[p], expected, atol=1e-3)


def test_likely_states_score_as_in_pocketsphinx_itself(model, words, tmp_path):
    audio = np.concatenate(list(words.values())[::5])
    options = {"compallsen": True, "fwdflat": False, "bestpath": False, "topn": 32}
    recogniser = sphinx.decoder(senlogdir=str(tmp_path), **options)
    recogniser.add_keyphrase("a", "a")
    recogniser.activate_search("a")
    cepstra = sphinx.cepstra(audio)
    sphinx.fix_mean(recogniser, mean := cepstra.mean(0))
    sphinx.decode(recogniser, audio)
    del recogniser
    dump = next(tmp_path.iterdir()).read_bytes()
    steps = np.frombuffer(dump, "<i2", offset=dump.index(b"endhdr\n") + 11).reshape(-1, 5127)
    spoken = [p for p, name in enumerate(model.phones) if name in PhoneTable().rows]
    order = np.concatenate([np.flatnonzero((model.centre == p) & model.triphone) for p in spoken])
    theirs = -NATS * steps[:, 1:][:, order]
    states = Mixtures(model)(observations(cepstra - mean))
    ours = torch.cat([states[p] for p in spoken], 1).numpy()
    assert ours.shape == theirs.shape
    ours, theirs = (each - each.max(1, keepdims=True) for each in (ours, theirs))
    errors = np.abs(ours - theirs)[ours > -5]
    assert np.quantile(errors, 0.9) < 0.5  # nats, of which one stored step is 0.1


def test_the_gmm_hears_a_studys_words_for_rsa_and_for_trfs(project, words):
    Path("study/stimuli").mkdir(parents=True)
    events = []
    for i, (word, audio) in enumerate(words.items()):
        soundfile.write(f"study/stimuli/{word}.wav", audio, sphinx.AUDIO_RATE)
        events.append(event(1.0 + i, len(audio) / sphinx.AUDIO_RATE, f"{word}.wav", word=word))
    write_run(Path("study"), 1e-6 * np.random.default_rng(0).normal(size=(2, 2400)), 100, events)
    project.set({"gmm": {"g": {}}, "rsa": {"a": {"states": {}}}, "acoustics.baseline.bands": 1})
    for command in ("data", "extract baseline", "epochs a", "states a", "extract g", "align g"):
        project.heschl(*command.split())

    with open_epochs(paths.epochs("a")) as epochs:
        states = read_states(paths.states("a"), epochs.digest)
    assert sum(values.shape[2] for values in states.models.values()) == 5000
    early = {phone: values[:, 3:7].max(2).mean(1) for phone, values in states.models.items()}
    hissing = np.maximum(early["S"], early["SH"]) > early["M"]
    assert hissing.tolist() == [word[0] == "s" for word in states.items]
    accuracy = json.loads(Path("metrics/gmm/g.json").read_text())
    assert accuracy["word_accuracy"] == states.facts["word_accuracy"] > 0.7
    assert (accuracy["words_tested"], accuracy["words_unknown"]) == (20, 0)
    with (
        open_soundtracks(paths.SOUNDTRACKS) as study,
        open_features(paths.features("g"), study.digest) as features,
    ):
        ahead = {each.name: each.definition["look_ahead"] for each in features.sets}
    assert ahead == {"g_likelihoods_pca": 0, "g_posteriors_pca": 0}


def test_phone_states_are_the_gaussians_of_each_third():
    rng, labels = np.random.default_rng(0), ["M", "S", "AA"]
    means = 2 * rng.normal(size=(9, 6))
    said = rng.integers(0, 3, 900)
    values = means[(3 * said[:, None] + np.arange(3)).ravel()] + rng.normal(size=(2700, 6))
    states = PhoneStates()
    marks = [Mark(labels[p], 1 + 0.03 * i, 0.03) for i, p in enumerate(said)]
    states.add([*marks, Mark("rare", 28, 0.03)], values, 100, 1.005)
    found = states.read(means)
    assert sorted(found) == sorted(labels)
    logs = np.hstack([found[label] for label in labels])
    expected = norm.logpdf(means[:, None], means).sum(2)
    np.testing.assert_allclose(logs - logs.diagonal()[:, None], expected - expected[0, 0], 0.2, 0.5)
