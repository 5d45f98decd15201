"""Write a source space: the group's points and regions, and each listener's inverse and morph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import mne
from mne.minimum_norm import InverseOperator, read_inverse_operator

from heschl.core import paths
from heschl.core.console import progress, say
from heschl.core.errors import InputError, Problems
from heschl.core.params import Params
from heschl.formats.responses import Listener, open_responses
from heschl.formats.spaces import Inverse, write_space
from heschl.localise.inverse import kernel_of, template_operator
from heschl.localise.morph import morph_matrix
from heschl.localise.regions import Regions
from heschl.localise.settings import SpaceSettings
from heschl.localise.template import points_of, template_sources
from heschl.study.channel_names import channel_key
from heschl.study.files import RunFile, find_runs, study_file
from heschl.study.geometry import validate_geometry
from heschl.study.recordings import Recording, get_diagnostics, open_raw
from heschl.study.settings import StudySettings


@contextmanager
def _reading(key: str) -> Iterator[None]:
    """MNE and NiBabel name the file or subject that they miss, each with its own exception."""
    try:
        with mne.use_log_level("error"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{key}: {error!r}. Check the files that this section names.") from error


class Localiser:
    def __init__(self, params: Params, name: str) -> None:
        self._key = key = f"source_spaces.{name}"
        self._study = study = params.section("study", StudySettings)
        self._settings = settings = params.section(key, SpaceSettings)
        self._anatomy = study_file(study, settings.anatomy) if settings.anatomy else None
        with _reading(key):
            self._group = template_sources(settings, self._anatomy)
            points = points_of(self._group, settings.template)
        regions, problems, masks = Regions(points, settings, study, self._anatomy), Problems(), {}
        for region, parts in settings.regions.items():
            with problems, _reading(f"{key}.regions.{region}"):
                masks[region] = regions.mask(parts, f"{key}.regions.{region}")
        problems.refuse()
        self.points = replace(points, regions=masks)

    def require_files(self, listeners: list[str]) -> None:
        problems = Problems()
        for pattern in filter(None, (self._settings.inverse, self._settings.noise)):
            for listener in listeners:
                with problems:
                    path = study_file(self._study, pattern.replace("{listener}", listener))
                    if not path.is_file():
                        raise InputError(f"{self._key}: listener {listener} needs {path}. Add it.")
        problems.refuse()

    def validate_geometry(self, recordings: list[Recording], channels: list[str]) -> None:
        """Refuse a listener whose sensor positions would misplace the sources."""
        if self._settings.inverse:
            self._read_operator(self._settings.inverse, recordings[0].file.listener)
            return
        for recording in recordings:
            info = recording.open().info
            errors = get_diagnostics(info).position_errors
            for channel_type in sorted({recording.types[name] for name in channels} & set(errors)):
                raise InputError(f"{self._key}: {errors[channel_type]}")
            validate_geometry(info, channels, f"{self._key}: {recording.path}")

    def _read_operator(self, pattern: str, listener: str) -> InverseOperator:
        path = study_file(self._study, pattern.replace("{listener}", listener))
        with _reading(f"{self._key}: the inverse of listener {listener}"):
            operator = read_inverse_operator(path)
        # With a subject's MRI, the operator's own coregistration places the sensors.
        if operator["src"][0].get("subject_his_id") is None:
            info = operator["info"]
            validate_geometry(info, operator["noise_cov"].ch_names, f"{self._key}: {path}")
        return operator

    def inverse(self, listener: Listener, files: list[RunFile]) -> Inverse:
        """The head position of the first of `files` serves for all."""
        settings, what = self._settings, f"{self._key}: the inverse of listener {listener.name}"
        good = [name for name in listener.sensors.names if name not in listener.flat]
        spellings = {channel_key(name): name for name in good}
        recordings = [Recording.of(file, open_raw(file), 0, spellings) for file in files]
        info = recordings[0].open().info
        with _reading(what):
            if settings.inverse:
                operator = self._read_operator(settings.inverse, listener.name)
            else:
                self.validate_geometry(recordings, good)
                name = (settings.noise or "").replace("{listener}", listener.name)
                noise = study_file(self._study, name) if name else None
                operator = template_operator(info, good, self._group, noise)
            morph = morph_matrix(operator, self._group, settings, self._anatomy, what)
            return Inverse(*kernel_of(operator, info, good, settings, what), morph)


def run(params: Params, name: str) -> None:
    localiser = Localiser(params, name)
    with open_responses(paths.RESPONSES) as responses:
        listeners = responses.listeners
    localiser.require_files([listener.name for listener in listeners])
    runs = find_runs(params.section("study", StudySettings))
    files = {}
    for listener in listeners:
        run_names = {segment.run for segment in listener.segments}
        files[listener.name] = [
            file for file in runs if file.listener == listener.name and file.path.name in run_names
        ]
        if {file.path.name for file in files[listener.name]} != run_names:
            raise InputError(
                f"{paths.RESPONSES} is of other recordings. Run `dvc repro` to update it."
            )
    inverses = (
        (listener.name, localiser.inverse(listener, files[listener.name]))
        for listener in progress(listeners, "Localising")
    )
    write_space(paths.space(name), localiser.points, inverses)
    sizes = "".join(f", {mask.sum()} in {r}" for r, mask in localiser.points.regions.items())
    say(f"{name}: {len(localiser.points.names)} sources{sizes}.")
