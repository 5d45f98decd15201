"""Real tables, headers and TextGrids. Signals and sounds under the tables are simulated."""

import csv
import shutil
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pytest
import soundfile
from anatomy import forward
from builders import NO_AUDIO, event

from heschl.core import paths
from heschl.core.errors import InputError
from heschl.core.files import write_table
from heschl.core.params import Params
from heschl.core.tables import read_table
from heschl.formats.fits import open_fits
from heschl.formats.responses import open_responses
from heschl.formats.spaces import open_space
from heschl.phonetics.textgrids import TextGrid
from heschl.study.files import RunFile
from heschl.study.onsets import reconcile_samples, replace_onset
from heschl.study.plan import plan
from heschl.study.settings import StudySettings

LATENCY = 0.12
_TYPES = {
    "MEGGRADAXIAL": "mag",
    "MEGREFMAG": "ref_meg",
    "MISC": "misc",
    "TRIG": "stim",
    "EEG": "eeg",
}


def read(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter="\t"))


def copy_tables(public_data, name):
    shutil.copytree(public_data / "bids-tables" / name, "study", copy_function=shutil.copyfile)
    for path in [Path("study"), *Path("study").rglob("*")]:
        path.chmod(0o755)
    return Path("study")


def write_signals(table, played, seconds, suffix="meg.fif"):
    """Noise bursts for each (onset, file, duration), and a response to them in every channel."""
    rng, drive = np.random.default_rng(0), np.zeros(seconds * 100)
    for onset, path, duration in played:
        envelope = np.exp(rng.normal(size=round(duration * 100)))
        path.parent.mkdir(parents=True, exist_ok=True)
        sound = 0.01 * np.repeat(envelope, 80) * rng.normal(size=80 * len(envelope))
        soundfile.write(path, sound, 8000, "FLOAT")
        # A step's middle is 5 ms after its start, and the cochlear filters take about as long.
        drive[round((onset + 0.01 + LATENCY) * 100) :][: len(envelope)] += np.log(envelope / 0.02)
    channels = read(table)
    info = mne.create_info(
        [c["name"] for c in channels], 100, [_TYPES[c["type"]] for c in channels]
    )
    data = 1e-13 * (drive + 6 * rng.standard_normal((len(channels), len(drive)), np.float32))
    raw = mne.io.RawArray(data, info, verbose="error")
    raw.save(table.with_name(table.name.replace("channels.tsv", suffix)), verbose="error")


def write_burgundy(public_data):
    """Return each word with its onset."""
    root = copy_tables(public_data, "burgundy")
    events, log = read(next(root.rglob("*events.tsv"))), read(next(root.rglob("*beh.tsv")))
    onsets = [float(row["onset"]) for row in events if row["trial_type"].startswith("item")]
    words = [row["Code"] for row in log if row["Event_Type"] == "Sound"]
    played = [
        (t, root / f"stimuli/{w.upper()}.wav", 0.4) for t, w in zip(onsets, words, strict=True)
    ]
    write_signals(next(root.rglob("*channels.tsv")), played, 959)
    return list(zip(words, onsets, strict=True))


def write_masc(public_data):
    root = copy_tables(public_data, "meg-masc")
    onsets, lengths = (23.506, 127.185, 210.048, 311.027), (98, 78, 96, 53)
    played = [(onsets[i], root / f"stimuli/audio/LW1_{i}.wav", lengths[i]) for i in range(4)]
    write_signals(next(root.rglob("*channels.tsv")), played, 396)
    return next(root.rglob("*events.tsv"))


def planned(project, preset):
    project.set({"study.preset": preset})
    return plan(Params().section("study", StudySettings))


def placed(found, what):
    return [
        (item.label, round(start + item.onset, 3))
        for start, track in found.runs[0].played
        for item in getattr(track, what)
    ]


def test_burgundy_has_its_thousand_words(public_data, project, refusal):
    expected = write_burgundy(public_data)
    found = planned(project, "burgundy")
    assert len(expected) == 1000
    assert placed(found, "clips") == placed(found, "words") == expected
    assert expected[0] == ("dialogue", 26.322)
    assert "null" in dict(expected)
    assert (len(found.listeners[0].channels), found.listeners[0].bad) == (156, ["MEG 056"])

    log = next(Path("study").rglob("*beh.tsv"))
    log.write_text(
        "".join(line for line in log.read_text().splitlines(True) if "\tnull\t" not in line)
    )
    assert "has 999 rows for the 1000 stimuli" in refusal("data")


@pytest.mark.parametrize("dataset", ["burgundy", "meg-masc"])
def test_real_sample_column_agrees_at_original_rate(public_data, dataset):
    table = next((public_data / "bids-tables" / dataset).rglob("*events.tsv"))
    rows, study = read_table(table, ["onset"]), StudySettings(root=Path())
    raw = mne.io.RawArray(np.zeros((1, 960_000)), mne.create_info(1, 1000), verbose="error")
    arguments = raw, RunFile(table, "01"), study, lambda _: True
    assert reconcile_samples(rows, *arguments) == rows
    rows[5] = replace_onset(rows[5], rows[5].number("onset") + 0.008)
    with pytest.raises(InputError, match=r"line 7: .* up to 8\.0 ms, in 1 of"):
        reconcile_samples(rows, *arguments)


def test_both_forms_of_meg_masc_agree(public_data, project):
    table = write_masc(public_data)
    rows, found = read(table), planned(project, "meg-masc")
    sounds = [(f"audio/lw1_{i}.wav", t) for i, t in enumerate((23.506, 127.185, 210.048, 311.027))]
    assert placed(found, "clips") == sounds
    for level, column in (("words", "word"), ("phones", "phoneme")):
        own = {(r[column], float(r["onset"])) for r in rows if r["kind"] == column}
        assert set(placed(found, level)) == own
    assert len(found.listeners[0].channels) == 208

    outer = ("onset", "duration", "value", "sample")
    packed = [
        {key: row[key] for key in outer}
        | {
            "trial_type": repr(
                {k: v for k, v in row.items() if v != "n/a" and k not in (*outer, "trial_type")}
            )
        }
        for row in rows
    ]
    write_table(table, packed)
    assert list(planned(project, "meg-masc").tracks) == list(found.tracks)


def test_ds004408_starts_with_its_audio(public_data, project):
    root = copy_tables(public_data, "old-man-eeg")
    write_signals(
        next(root.rglob("*channels.tsv")), [(0, root / "stimuli/audio01.wav", 30)], 33, "eeg.fif"
    )
    shutil.copyfile(
        public_data / "textgrids/mfa_tests/acoustic_corpus.TextGrid",
        root / "stimuli/audio01.TextGrid",
    )
    found = planned(project, "ds004408")
    assert placed(found, "clips") == [("audio01", 0)]
    assert (len(placed(found, "words")), placed(found, "words")[0][0]) == (58, "this")
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        assert np.isfinite(responses.listeners[0].sensors.positions).all()
        np.testing.assert_allclose(responses.data("001", 0).mean(1), 0, atol=1e-18)


def test_le_petit_prince_takes_its_audio_onsets_from_another_table(public_data, project):
    root = copy_tables(public_data, "petit-prince")
    onsets, expected = {"01": 87.125, "02": 22.5}, []
    for run, onset in onsets.items():
        table = next(root.rglob(f"*run-{run}_channels.tsv"))
        table.write_text("".join(table.read_text().splitlines(True)[:3]))
        write_table(table, [row | {"type": "MEGGRADAXIAL"} for row in read(table)])
        write_signals(table, [(onset, root / f"stimuli/{run}.wav", 645)], 740)
        rows = read(next(root.rglob(f"*run-{run}_events.tsv")))
        expected.append(sorted((round(float(row["onset"]), 3), row["stimulus"]) for row in rows))
    rows = [{"run": run, "onset": t, "stim_file": f"{run}.wav"} for run, t in onsets.items()]
    write_table(root / "onsets.csv", rows)
    project.set({"study.events": "onsets.csv", "study.word_column": "stimulus"})
    for run, words in zip(planned(project, None).runs, expected, strict=True):
        ((start, track),) = run.played
        assert [(round(start + word.onset, 3), word.label) for word in track.words] == words


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "write"), [("burgundy", write_burgundy), ("meg-masc", write_masc)]
)
def test_a_planted_latency_comes_back_under_real_tables(public_data, project, preset, write):
    write(public_data)
    project.set({"study.preset": preset, "acoustics.baseline": {"bands": 1, "edges": False}})
    project.fit()
    with open_fits(paths.fits("baseline")) as fits:
        trf = fits.trf("baseline", *fits.channels)[:, 0].mean(1)
        assert fits.lags[trf.argmax()] == pytest.approx(LATENCY)


def real_recording(public_data, system):
    folder = public_data / "meg-files"
    if system == "neuromag":
        evoked = mne.read_evokeds(folder / "neuromag/test-ave.fif.gz", 0, verbose="error")
        return mne.io.RawArray(evoked.data, evoked.info, verbose="error")
    if system == "kit":
        names = ("test.sqd", "test_mrk.sqd", "test_elp.txt", "test_hsp.txt")
        return mne.io.read_raw_kit(*(folder / "kit" / name for name in names), verbose="error")
    return mne.io.read_raw(folder / "ctf/test_ctf_comp_raw.fif", verbose="error")


@pytest.mark.parametrize(
    ("system", "channels", "counts"),
    [
        ("kit", "auto", {"mag": 157}),
        ("ctf", "auto", {"mag": 274}),
        ("neuromag", ["meg", "eeg"], {"mag": 102, "grad": 204, "eeg": 60}),
        ("neuromag", "eeg", {"eeg": 60}),
    ],
)
def test_real_meg_files(public_data, project, monkeypatch, system, channels, counts):
    """Too short to fit. Their samples must arrive, and a simulated dipole be located."""
    monkeypatch.setattr("heschl.study.plan.MIN_SECONDS", 0)
    raw = real_recording(public_data, system)
    path = mne_bids.BIDSPath("01", task="listen", datatype="meg", root="study")
    options = {"format": "FIF", "allow_preload": True} if raw.preload else {}
    path = mne_bids.write_raw_bids(raw, path, **options, verbose="error")
    write_table(path.copy().update(suffix="events", extension=".tsv").fpath, [event(0, 0.4, "a")])
    rate = raw.info["sfreq"]
    project.set(NO_AUDIO | {"study.channels": channels, "study.rate": rate})
    project.set({"study.highpass": None, "study.lowpass": None, "study.delay": 2 % (1 / rate)})
    project.set({"study.detrend": False, "source_spaces": {"brain": {"spacing": 25}}})
    project.heschl("data")
    with open_responses(paths.RESPONSES) as responses:
        (listener,) = responses.listeners
        data = responses.data("01", 0)[listener.segments[0].valid]
    assert dict(zip(*np.unique(listener.sensors.types, return_counts=True), strict=True)) == counts
    expected = raw.get_data(listener.sensors.names).T[: len(data)]
    assert len(data) >= 240
    np.testing.assert_allclose(
        data / expected.std(0), expected / expected.std(0), rtol=1e-4, atol=1e-3
    )
    assert np.all(np.linalg.norm(listener.sensors.positions, axis=1) < 0.25)

    if system == "neuromag":
        shutil.copyfile(
            public_data / "meg-files/neuromag/test-cov.fif.gz", "study/noise-cov.fif.gz"
        )
        project.set({"source_spaces.brain.noise": "noise-cov.fif.gz"})
        project.heschl("data")  # the study has changed
    project.heschl("localise", "brain")
    with open_space(paths.space("brain")) as space:
        inverse, positions = space.inverse("01"), space.points.positions
    np.testing.assert_array_equal(inverse.morph.toarray(), np.eye(len(positions)))  # none is lost
    dipole = {"rr": np.array([[-0.05, -0.025, 0.025]]), "nn": np.array([[0, 0, 1.0]])}
    lead = forward(raw.info, mne.setup_volume_source_space(pos=dipole, verbose="error"))
    field = dict(zip(lead.ch_names, lead["sol"]["data"][:, 2], strict=True))
    estimate = inverse.kernel @ [field.get(name, 0) for name in inverse.channels]
    strongest = positions[np.linalg.norm(estimate, axis=1).argmax()]
    assert np.linalg.norm(strongest - dipole["rr"]) < 0.026  # a step of the grid


def test_real_textgrids(public_data):
    def marks(name, kind, tier=None):
        return TextGrid(next(public_data.glob(f"textgrids/*/{name}.TextGrid")), 0).marks(
            kind, tier, True
        )

    mary = marks("mary", "word")
    assert [label for label, _, _ in mary] == ["mary", "rolled", "the", "barrel"]
    for form in ("longfile", "longfile_with_negative_zero", "with_negative_zero"):
        np.testing.assert_allclose(
            [m[1:] for m in marks(f"mary_{form}", "word")], [m[1:] for m in mary]
        )
    for name in ("bobby_phones", "bobby_phones_elan"):
        assert [label for label, _, _ in marks(name, "phone")][:4] == ["B", "AA1", "B", "IY0"]
    assert all(start == end for _, start, end in marks("mary", "word", "pitch"))
    assert marks("vietnamese", "word", "talker")[0][0].startswith("ở địa")
    assert marks("all_tiers_have_the_same_name", "word", 3)[0][0] == "Bob"
    for name, tier in (("all_tiers_have_the_same_name", "Mary"), ("michaelandsickmichael", None)):
        with pytest.raises(InputError, match="has the tiers"):
            marks(name, "word", tier)
