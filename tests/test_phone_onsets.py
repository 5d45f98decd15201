"""Phone onsets in the acoustic baseline, in a simulated brain that responds to them."""

from pathlib import Path

import numpy as np
import soundfile
from builders import bumps, event, write_run

from heschl.core import paths
from heschl.core.files import write_table
from heschl.formats.fits import open_fits

RATE = 100
DURATION = 20


def write_phone_study():
    """The sound is stationary noise, and each phone has a random value that the brain ignores."""
    rng = np.random.default_rng(0)
    Path("study/stimuli").mkdir(parents=True)
    soundfile.write("study/stimuli/a.wav", rng.normal(0, 0.05, DURATION * 8000), 8000)
    onsets = np.sort(rng.uniform(0.1, DURATION - 0.1, 120)).round(3)
    rows = [{"onset": onset, "phone": "AH", "random": rng.uniform(1, 2)} for onset in onsets]
    write_table(Path("study/stimuli/a.tsv"), rows)
    times = np.arange((DURATION + 5) * RATE) / RATE
    noise = rng.normal(0, 0.3, (2, len(times)))
    signal = 1e-6 * (bumps(times, 2 + onsets + 0.1, 0.02) + noise)
    write_run(Path("study"), signal, RATE, [event(2, DURATION, "a.wav")])


def test_random_values_at_phones_add_nothing_to_the_default_baseline(project):
    write_phone_study()
    annotation = {"level": "phones", "onsets": False, "columns": ["random"]}
    project.set({"study.transcripts": "stimuli/{}.tsv", "annotations": {"random": annotation}})
    project.set({"acoustics.baseline": {"bands": 1, "edges": False}})
    assert project.scores()["random"]["unique_rho"] < 0.005
    with open_fits(paths.fits("baseline")) as fits:
        assert fits.columns("baseline") == ["gammatone1", "phone_onset"]
    project.set({"acoustics.baseline.phone_onsets": False})
    assert project.scores()["random"]["unique_rho"] > 0.3
