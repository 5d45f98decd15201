"""Outputs follow the settings, inputs and code that made them, with or without DVC."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import NO_AUDIO, TINY_MODEL, write_corpus, write_study
from filelock import FileLock

from heschl.align import stage as align_stage
from heschl.core import code, digests, paths
from heschl.core.errors import InputError
from heschl.pretrained import hub
from heschl.results import Results

ARRAYS = NO_AUDIO["arrays"]["baseline"]


@pytest.fixture
def fitted(project):
    write_study(project.folder, listeners=["01"])
    shutil.copytree("arrays", "other")
    project.set(NO_AUDIO | {"trf.shifts": 0, "arrays.extra": ARRAYS | {"path": "other"}})
    project.fit()
    return project


def reverse_array(path):
    np.save(path, np.load(path)[::-1])


def read_fingerprints(project):
    project.heschl("code")
    directories = paths.CODE, paths.INPUTS, paths.REVISIONS
    return {f"{d.name}/{path.stem}": path.read_bytes() for d in directories for path in d.iterdir()}


def list_changed_fingerprints(project, previous):
    return {name for name, text in read_fingerprints(project).items() if text != previous[name]}


@pytest.mark.parametrize(
    ("changes", "command", "description"),
    [
        ({"trf.tmax": 0.2}, "trf baseline", "trf.tmax changed from 0.3 to 0.2"),
        ({"study.delay": 0.01}, "data", "study.delay changed from 0 to 0.01"),
        ({"study.reference": "average"}, "data", "study.reference was added"),
        ({"arrays.extra.silence": 1}, "extract extra", "arrays.extra.silence changed from 0 to 1"),
    ],
)
def test_changed_setting_of_earlier_stage_is_refused(
    fitted, refusal, changes, command, description
):
    fitted.set(changes)
    assert f"`heschl {command}` is stale: {description}." in refusal("map")
    with pytest.warns(UserWarning, match=description):
        Results()
    fitted.fit()
    fitted.heschl("map")


def test_equal_setting_in_another_spelling_is_accepted(fitted):
    fitted.params["trf"] = dict(reversed(fitted.params["trf"].items()))
    fitted.set({"study.rate": 50.0})
    fitted.heschl("map")
    assert paths.maps("sensors").exists()


def test_each_stage_after_a_changed_array_is_refused_until_it_reruns(fitted, refusal):
    reverse_array("arrays/a.npy")
    for command in ("extract baseline", "align baseline", "trf baseline", "trf extra"):
        assert f"`heschl {command}` is stale" in refusal("map")
        if command != "extract baseline":
            with pytest.raises(InputError, match=f"`heschl {command}` is stale"):
                Results()
        fitted.heschl(*command.split())
    fitted.heschl("map")
    assert Results().predictors == ["baseline", "extra"]


def test_changed_events_are_refused_but_a_new_timestamp_is_not(fitted, refusal):
    (path,) = Path("study").rglob("*_events.tsv")
    os.utime(path, (0, 0))
    fitted.heschl("ceiling")
    path.write_text(path.read_text().replace("sound", "story"))
    assert "`heschl data` is stale: study has changed" in refusal("ceiling")


def test_output_of_another_run_is_refused(fitted, refusal):
    shutil.copy(paths.fits("extra"), "previous.h5")
    reverse_array("other/a.npy")
    fitted.fit()
    shutil.copy("previous.h5", paths.fits("extra"))
    assert "extra.h5 is damaged, or was changed" in refusal("map")


def test_new_recording_filter_keeps_the_features_current(fitted):
    fitted.set({"study.lowpass": 10})
    fitted.heschl("data")
    fitted.heschl("trf", "baseline")
    record = json.loads(paths.get_record_path("trf", "baseline").read_bytes())
    assert record["inputs"]["data/cache/responses.h5"] == digests.hash_file(paths.RESPONSES)


def test_stale_report_is_refused(fitted, refusal):
    fitted.scores()
    fitted.set({"statistics.maps": "tfce"})
    assert "`heschl compare` is stale: statistics.maps" in refusal("report")


@pytest.mark.parametrize("change", ["setting", "input", "library"])
def test_change_during_a_stage_fails_it(fitted, refusal, monkeypatch, change):
    run_stage = align_stage.run

    def run_and_change(params, source):
        run_stage(params, source)
        if change == "setting":
            fitted.set({"study.rate": 64})
        elif change == "input":
            os.utime(paths.features(source), (0, 0))
        else:
            monkeypatch.setattr(code, "_get_version", lambda _: "999")

    monkeypatch.setattr(align_stage, "run", run_and_change)
    assert "while `heschl align extra` ran" in refusal("align", "extra")
    assert "Run `dvc repro`" in refusal("trf", "extra")


def test_unrelated_edit_during_a_stage_is_accepted(fitted, monkeypatch):
    monkeypatch.setattr(align_stage, "run", lambda *_: fitted.set({"trf.folds": 3}))
    fitted.heschl("align", "extra")
    assert json.loads(paths.get_record_path("align", "extra").read_bytes())["outputs"]


def test_first_output_of_an_interrupted_stage_is_refused(fitted, refusal, monkeypatch):
    paths.predictors("extra").unlink()
    paths.get_record_path("align", "extra").unlink()
    run_stage = align_stage.run

    def run_and_interrupt(params, source):
        run_stage(params, source)
        raise InterruptedError

    monkeypatch.setattr(align_stage, "run", run_and_interrupt)
    with pytest.raises(InterruptedError):
        fitted.heschl("align", "extra")
    assert "`heschl align extra` is incomplete" in refusal("trf", "extra")


def test_stage_under_dvc_refuses_a_fingerprint_that_is_out_of_date(fitted, refusal, monkeypatch):
    fitted.heschl("code")
    monkeypatch.setenv("DVC_STAGE", "align-arrays@extra")
    monkeypatch.setattr(code, "_get_version", lambda _: "999")
    assert "code/align.json is stale" in refusal("align", ":key")


def test_library_upgrade_reruns_its_users_and_retrains_nothing(fitted, refusal, monkeypatch):
    previous, get_version = read_fingerprints(fitted), code._get_version
    monkeypatch.setattr(code, "_get_version", lambda n: "999" if n == "torch" else get_version(n))
    changed = list_changed_fingerprints(fitted, previous)
    assert {"code/trf", "code/extract", "code/rsa"} <= changed
    assert not {"code/data", "code/align", "code/train"} & changed
    assert "version of a numerical library has changed" in refusal("map")
    monkeypatch.setattr(code, "_get_version", lambda _: "999")
    unchanged = previous.keys() - list_changed_fingerprints(fitted, previous)
    assert {"code/train", "code/corpus", "code/unpack"} <= unchanged


@pytest.mark.parametrize("kind", ["link", "nested project", "inside a nested project"])
def test_files_that_dvc_cannot_see_are_fingerprinted(project, kind):
    write_study(project.folder, listeners=["01"])
    project.set(NO_AUDIO)
    if kind == "link":
        Path("study/sub-01").rename("external")
        Path("study/sub-01").symlink_to(Path("external").absolute())
        Path("external/loop").symlink_to(Path("study").absolute())
    else:
        Path("study/sub-01/.dvc" if kind == "nested project" else "study/.dvc").mkdir()
    previous = read_fingerprints(project)
    project.heschl("data")
    (path,) = Path("study/sub-01/eeg").glob("*_events.tsv")
    path.write_text(path.read_text() + "\n")
    assert list_changed_fingerprints(project, previous) == {"inputs/study"}


def test_new_hub_commit_changes_only_its_fingerprint(project, monkeypatch):
    project.set({"pretrained": {"first": {"name": "lab/first"}, "second": {"name": "lab/second"}}})
    commits = {"lab/first": "a1", "lab/second": "b1"}
    monkeypatch.setattr(hub, "fetch_config", lambda name, *_: Path(commits[name], "config.json"))
    previous = read_fingerprints(project)
    commits["lab/second"] = "b2"
    assert list_changed_fingerprints(project, previous) == {"revisions/second"}


def test_digest_cache_spares_reading_and_misses_no_change(project, monkeypatch):
    monkeypatch.setattr(digests, "_MIN_CACHED_BYTE_COUNT", 0)
    Path("tree").mkdir()
    (path := Path("tree/values")).write_text("first")
    os.utime(path, (1, 1))
    expected = digests.hash_path(Path("tree"))
    with monkeypatch.context() as patch:
        patch.setattr(digests, "hash_file", None)
        assert digests.hash_path(Path("tree")) == expected
    path.write_text("other")
    assert digests.hash_path(Path("tree")) != expected


@pytest.mark.parametrize("variables", [{"RANK": "0"}, {"RANK": "1", "WORLD_SIZE": "4"}])
def test_rank_in_the_environment_is_ignored(project, refusal, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_corpus(Path("corpus"))
    project.set({"models": {"m": TINY_MODEL}})
    assert "wer" in project.train("m")
    with FileLock(paths.LOCK):
        assert "Another Heschl command is running" in refusal("corpus")


@pytest.mark.parametrize("error_number", [errno.EROFS, errno.EACCES])
def test_read_only_project_is_named(project, refusal, monkeypatch, error_number):
    def deny_access(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(Path, "mkdir", deny_access)
    assert "The project is read-only" in refusal("check")
