"""The examples of docs/study.md and regions.md, each on a simulated study with its layout."""

import re
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
import soundfile
from anatomy import CENTRES, RADIUS, forward, write_meg_study, write_subject
from builders import NO_AUDIO, ROOT, write_study
from mne.minimum_norm import make_inverse_operator, write_inverse_operator
from praatio import textgrid
from ruamel.yaml import YAML
from scipy.signal import resample_poly

from heschl.core import paths
from heschl.core.files import write_table
from heschl.core.tables import read_table
from heschl.formats.fits import open_fits
from heschl.formats.soundtracks import open_soundtracks

LATENCY = 0.12
STEM = "sub-01/eeg/sub-01_task-listen_run-01"


def examples(page):
    """The settings under each heading, with /studies moved into the project."""
    found = {}
    for section in re.split(r"^#+ ", (ROOT / "docs" / page).read_text("utf-8"), flags=re.M):
        for block in re.findall(r"```yaml\n(.*?)```", section, re.DOTALL):
            found[section.split("\n")[0]] = YAML(typ="safe").load(block.replace("/stud", "stud"))
    return found


STUDIES, REGIONS = examples("study.md"), examples("regions.md")


def apply(project, settings):
    own = {f"study.{key}": value for key, value in settings.get("study", {}).items()}
    project.set({key: value for key, value in settings.items() if key != "study"} | own)


def made(path):
    path = Path("studies", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def sounds(*names):
    for source, name in zip("ab", names, strict=True):
        shutil.copy(f"study/stimuli/{source}.wav", made(name))


def save(raw, stem, rows=(), suffix="eeg"):
    raw.save(made(f"{stem}_{suffix}.fif"), verbose="error")
    if rows:
        columns = list(dict.fromkeys(column for row in rows for column in row))
        write_table(made(f"{stem}_events.tsv"), rows, columns)


def transcribe(story, path):
    """Each burst is a word of one phone."""
    envelope = np.load(f"arrays/{story}.npy")
    times = np.flatnonzero(np.diff(envelope > 0.5, prepend=False) & (envelope > 0.5)) / 200
    grid = textgrid.Textgrid()
    for tier, labels in (("words", ["a", "sh"]), ("phones", ["AH0", "SH"])):
        marks = [(t, t + 0.005, labels[i % 2]) for i, t in enumerate(times)]
        grid.addTier(textgrid.IntervalTier(tier, marks, 0, 15))
    grid.save(str(made(path)), "long_textgrid", True)


def ds004408(raw, onsets):
    sounds(*(f"ds004408/stimuli/audio0{run}.wav" for run in (1, 2)))
    # An average reference would remove a response that is the same in every channel.
    raw.apply_function(np.negative, raw.ch_names[6:])
    for run, story, onset in zip((1, 2), "ab", onsets, strict=True):
        transcribe(story, f"ds004408/stimuli/audio0{run}.TextGrid")
        stem = f"ds004408/sub-001/eeg/sub-001_task-listening_run-0{run}"
        save(raw.copy().crop(onset, onset + 17), stem)
    made("ds004408/sub-002/eeg/sub-002_task-listening_run-01_eeg.fif").symlink_to("unfetched")


def stories(onsets):
    return [{"onset": t, "stim_file": f"{name}.wav"} for t, name in zip(onsets, "ab", strict=True)]


def plain(raw, onsets):
    sounds("stories/stimuli/a.wav", "stories/stimuli/b.wav")
    save(raw, "stories/01/story1", stories(onsets), "raw")


def derivative(raw, onsets):
    shutil.copytree("study", made("stories"))
    save(raw.crop(0.4), f"stories/derivatives/clean/{STEM}_proc-clean", suffix="raw")


def elsewhere(raw, onsets):
    sounds("audio/a.wav", "audio/b.wav")
    save(raw, f"stories/{STEM}", stories(onsets))


def annotated(raw, onsets):
    shutil.copytree("study", made("stories"))
    for story in "ab":
        transcribe(story, f"stories/stimuli/{story}.TextGrid")
    rows = [{"word": "a", "log_frequency": 7.3}, {"word": "sh", "log_frequency": 3.1}]
    write_table(made("stories/frequencies.csv"), rows)


def prince(raw, onsets):
    sounds("prince-audio/a.wav", "prince-audio/b.wav")
    rows = [row | {"subject": "01", "run": "01"} for row in stories(onsets)]
    write_table(made("prince-audio/onsets.csv"), rows)
    words = [{"onset": t + 1, "trial_type": "Word", "stimulus": "été"} for t in onsets]
    save(raw, f"ds007523/{STEM}", words)


def appleseed(raw, onsets):
    sounds("appleseed/stimuli/1.wav", "appleseed/stimuli/2.wav")
    rows = [
        {"onset": onset + later, "trial_type": kind, "stimulus": number}
        for number, onset in enumerate(onsets, 1)
        for kind, later in (("onset", 0), ("offset", 15))
    ]
    save(raw, f"appleseed/{STEM}", rows)


def armeni(raw, onsets):
    sounds("armeni/stimuli/01_1.wav", "armeni/stimuli/noise_ceiling.wav")
    line = sum(
        np.interp(raw.times - onset, np.arange(3000) / 200, np.load(f"arrays/{story}.npy"), 0, 0)
        for story, onset in zip("ab", onsets, strict=True)
    )
    raw[-1, :] = line
    raw.rename_channels({raw.ch_names[-1]: "UADC003-4304"})
    rows = [
        {"onset": t, "type": "wav_onset", "value": code}
        for t, code in zip(onsets, (10, 150), strict=True)
    ]
    rows += [{"onset": onsets[0] + t, "type": "word_onset_01", "value": "THE"} for t in (1, 9)]
    save(raw, "armeni/sub-001/ses-001/eeg/sub-001_ses-001_task-compr", rows)
    save(raw, "armeni/sub-003/ses-008/eeg/sub-003_ses-008_task-compr")


def libribrain(raw, onsets):
    chapter = np.concatenate([soundfile.read(f"study/stimuli/{name}.wav")[0] for name in "ab"])
    soundfile.write(made("chapters/chapter1.wav"), chapter, 8000, "FLOAT")
    rows = [
        {"timemeg": onset + t, "timechapter": start + t, "kind": kind, "segment": label}
        for start, onset in zip((0, 15), onsets, strict=True)
        for t in (0, 7)
        for kind, label in (("word", "I"), ("phoneme", "ay_S"))
    ]
    save(raw, "libribrain/Sherlock1/sub-0/ses-1/eeg/sub-0_ses-1_task-Sherlock1_run-1", rows)


def alice(raw, onsets):
    sounds("alice/stimuli/1.wav", "alice/stimuli/12.wav")
    raw.set_annotations(mne.Annotations(onsets, 0.1, ["1", "12"]))
    raw.save(made("alice/eeg/S01/S01_alice-raw.fif"), verbose="error")


def write_podcast_layout(raw, onsets):
    made("ds005574/stimuli/gpt2-xl/transcript.tsv").write_text(
        "\tword_idx\tword\tstart\tend\thftoken\n"
        "0\t0\tone,\t1\t1.3\tone\n1\t0\tone,\t1\t1.3\t,\n2\t1\ttwo\t9\t9.3\ttwo\n"
    )
    shutil.copy("study/stimuli/a.wav", made("ds005574/stimuli/podcast.wav"))
    save(raw.crop(onsets[0], onsets[0] + 17), "ds005574/sub-01/eeg/sub-01_task-podcast")


def write_passive_listening_layout(raw, onsets):
    sounds("ds004703-audio/a.wav", "ds004703-audio/b.wav")
    rows = [row | {"subject": "SD010", "session": "01"} for row in stories(onsets)]
    write_table(made("ds004703-audio/onsets.csv"), rows)
    segments = [("<SIL>", "<SIL>"), ("the", "dh"), ("the", "ah"), ("<SIL>", "<SIL>"), ("I", "ay")]
    rows = [
        {"onset": onset + index / 10, "duration": 0.1, "word": word, "phone": phone}
        for onset in onsets
        for index, (word, phone) in enumerate(segments)
    ]
    stem = "sub-SD010_ses-01_task-PassiveListen"
    write_table(made(f"ds004703/sub-SD010/ses-01/{stem}_events.tsv"), rows)
    save(raw, f"ds004703/sub-SD010/ses-01/eeg/{stem}")


def write_ds004356(raw, onsets):
    """`onset` falls up to 226 ms behind `sample`, and `stim_file` starts with a slash."""
    sounds("ds004356/stimuli/news/news025.wav", "ds004356/stimuli/talk/talk018.wav")
    rows = [{"onset": 0, "duration": 60, "trial_type": "click", "sample": 0, "stim_file": "/c.wav"}]
    for onset, name in zip(onsets, ("news025", "talk018"), strict=True):
        rows.append(
            {
                "onset": onset * (1 - 0.226 / onsets[-1]),
                "duration": 15,
                "trial_type": name[:4],
                "sample": round(onset * raw.info["sfreq"]),
                "stim_file": f"/{name[:4]}/{name}.wav",
            }
        )
    save(raw, "ds004356/sub-01/eeg/sub-01_task-MusicvsSpeech", rows)
    save(raw, "ds004356/sub-03/eeg/sub-03_task-MusicvsSpeech_run-01", rows[:1])


def write_ds004369(raw, onsets):
    """Blocks are joined end to end, each with its own offset. `boundary` is a sample early."""
    blocks = [raw.get_data(start=round(onset * 250))[:, : 15 * 250] for onset in onsets]
    joined = mne.io.RawArray(np.hstack([blocks[0], blocks[1] + 5e-3]), raw.info, verbose="error")
    events = [(0, 1, "StartTrigger"), (15 - 1.5 / 250, "n/a", "boundary"), (15, 1, "StartTrigger")]
    rows = [
        {"onset": onset, "duration": duration, "sample": "n/a", "trial_type": "n/a", "value": name}
        for onset, duration, name in events
    ]
    save(joined, "ds004369/sub-001/eeg/sub-001_task-attendedSpeakerParadigm", rows)
    block_rows = []
    for index, story in enumerate("ab"):
        name = f"stream_1_block_{index + 1}"
        envelope = resample_poly(np.load(f"arrays/{story}.npy"), 5, 2)
        np.save(made(f"ds004369-envelopes/{name}.npy"), envelope)
        block_rows.append(
            {"subject": "001", "onset": 15 * index, "duration": 15, "stim_file": name}
        )
    write_table(made("ds004369-tables/blocks.csv"), block_rows)


# Each heading's layout, and whether its example should find words.
LAYOUTS = {
    "From a download to a first delta-rho": (ds004408, True),
    "Plain FIF files": (plain, False),
    "Preprocessed derivatives": (derivative, False),
    "DataLad, and files that lie elsewhere": (elsewhere, False),
    "Words and phones as predictors": (annotated, True),
    "Le Petit Prince": (prince, True),
    "Appleseed": (appleseed, False),
    "Armeni 2022": (armeni, True),
    "LibriBrain": (libribrain, True),
    "Alice": (alice, False),
    "Podcast ECoG": (write_podcast_layout, True),
    "Passive listening sEEG": (write_passive_listening_layout, True),
    "Music and speech (ds004356)": (write_ds004356, False),
    "Competing speakers (ds004369)": (write_ds004369, False),
}


@pytest.mark.parametrize("heading", STUDIES)
def test_a_recipe_finds_the_planted_latency(project, heading):
    write_study(project.folder, LATENCY, listeners=["01"])
    raw = mne.io.read_raw(f"study/{STEM}_eeg.fif", preload=True, verbose="error")
    events = read_table(Path(f"study/{STEM}_events.tsv"), ["onset"])
    write, has_words = LAYOUTS[heading]
    write(raw, [row.number("onset") for row in events])
    apply(project, STUDIES[heading])
    if project.params["acoustics"]:
        project.set({"acoustics.baseline.bands": 1, "acoustics.baseline.edges": False})
    project.heschl("check")
    project.fit()

    with open_soundtracks(paths.SOUNDTRACKS) as study:
        assert any(track.words for track in study.tracks) == has_words
    for name in ["baseline", *project.params["annotations"]]:
        with open_fits(paths.fits(name)) as fits:
            (listener,) = fits.channels
            assert fits.fit(name, listener).rho.mean() > 0.5
    if not project.params["annotations"]:  # there the word onsets explain as much as the sound
        with open_fits(paths.fits("baseline")) as fits:
            peak = fits.lags[fits.trf("baseline", listener)[:, 0, 0].argmax()]
        assert peak == pytest.approx(LATENCY, abs=0.021)
    if write is ds004408:
        assert -0.3 < project.scores()["phonetic"]["delta_rho"] < 0  # the response is acoustic


def scored_regions(project, heading):
    apply(project, NO_AUDIO | REGIONS[heading])
    project.scores()
    rows = read_table(paths.METRICS / "regions.csv", ["region"])
    return {row["region"]: row.number("rho_cv") for row in rows}


def test_the_example_of_sensor_regions(project):
    write_study(project.folder, listeners=["01"])
    rho = scored_regions(project, "Sensors")
    assert min(rho["front"], rho["everywhere"]) > 0.7


def test_the_example_on_a_template(project):
    write_meg_study(project.folder, [-50, -22, 8], [0, 0, 1], ["01"])
    assert scored_regions(project, "On a template")["auditory"] > 0.25


def test_the_example_with_own_operators(project):
    forwards, subjects = np.array([0, 1, 0]), Path("study/derivatives/freesurfer")
    info = write_meg_study(project.folder, CENTRES["lh"] + RADIUS * forwards, forwards, ["01"])
    write_subject(subjects, "fsaverage", names=("insula", "superiortemporal", "transversetemporal"))
    (subjects.parent / "inverse").mkdir()
    with mne.use_log_level("error"):
        sources = mne.setup_source_space("fsaverage", "ico3", "white", subjects, False)
        operator = make_inverse_operator(info, forward(info, sources), mne.make_ad_hoc_cov(info))
        write_inverse_operator(subjects.parent / "inverse/sub-01-inv.fif", operator)
    rho = scored_regions(project, "Through the listeners' own inverse operators")
    assert rho["superior_temporal"] > 0.1
