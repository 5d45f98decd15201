"""Controls and boosting on public EEG. These tests skip where the data is not at hand."""

import numpy as np
import pytest

from heschl.core import paths
from heschl.formats.ceilings import read_ceilings
from heschl.formats.fits import open_fits
from heschl.results import Results
from heschl.stats.shifts import shift_test

FRONTAL = ["Fz", "FCz"]
pytestmark = pytest.mark.slow


@pytest.fixture
def envelope(public_data, project):
    study = public_data / "dtu-eeg"
    values = {"path": str(study / "derivatives/envelope"), "rate": 64, "silence": 0}
    settings = {"root": str(study), "stimulus_column": "trial_type", "audio": None, "rate": 64}
    project.set({f"study.{key}": value for key, value in settings.items()})
    project.set({"acoustics": {}, "arrays": {"baseline": values}, "trf.tmax": 0.5})
    return project


def frontal_trf():
    trf = Results().dataset("baseline")["trf"].sub(sensor=FRONTAL)
    return trf.mean(("case", "feature", "sensor"))


def test_the_envelope_lies_between_its_null_and_the_ceiling(envelope):
    envelope.set({"trf.shifts": 19})
    envelope.scores()
    envelope.heschl("report")
    with open_fits(paths.fits("baseline")) as fits:
        rho = np.mean([fits.fit("baseline", listener).rho.mean() for listener in fits.channels])
        null = np.mean([fits.null("baseline", listener).mean(1) for listener in fits.channels], 0)
        channels, trfs = fits.null_trfs("baseline")
        ceilings = read_ceilings(paths.CEILINGS, fits.responses).values()
    assert shift_test([rho], null[:, None]).p[0] == 0.05
    band = trfs[..., [channels.index(name) for name in FRONTAL]].mean(3)
    assert frontal_trf().max() > np.abs(band).max()
    assert {each.method for each in ceilings} == {"repeats"}
    assert rho < np.mean([each.rho.mean() for each in ceilings]) < 0.3
    page = paths.REPORT.read_text(encoding="utf-8")
    assert "Grey is the range of its circularly shifted copies" in page
    assert "hearings of the same audio" in page
    assert "SIMULATED" not in page


def test_ridge_and_boosting_agree_on_the_main_peak(envelope):
    envelope.set({"trf.shifts": 0})
    trfs = []
    for estimator in ("ridge", "boosting"):
        envelope.set({"trf.estimator": estimator})
        envelope.fit()
        trfs.append(frontal_trf())
    ridge, boosting = trfs
    assert boosting.argmax() == pytest.approx(ridge.argmax(), abs=1.01 / 64)
    assert np.corrcoef(ridge.x, boosting.x)[0, 1] > 0.7
