"""A listener's inverse operator, their own or the template's, as a matrix."""

from pathlib import Path

import mne
import numpy as np
from mne.minimum_norm import InverseOperator, apply_inverse, make_inverse_operator
from mne.transforms import apply_trans, invert_transform
from numpy.typing import NDArray

from heschl.core.errors import InputError
from heschl.localise.settings import SpaceSettings
from heschl.localise.template import places
from heschl.study.channel_names import channel_key
from heschl.study.coordinates import head_to_template
from heschl.study.geometry import compute_cap_positions

_BRAIN = 0.9  # the radius of MNE's innermost sphere, relative to the head's


def with_average_reference(info: mne.Info) -> mne.Info:
    """MNE's inverse needs this projector on EEG. It makes the recording's reference irrelevant."""
    if "eeg" not in info.get_channel_types():
        return info
    holder = mne.EvokedArray(np.zeros((info["nchan"], 1)), info)
    return holder.set_eeg_reference(projection=True).info


def template_operator(
    info: mne.Info, channels: list[str], sources: mne.SourceSpaces, noise: Path | None
) -> InverseOperator:
    """In a spherical conductor around the template's sources. `info` must be validated."""
    used = set(channels)
    keep = [
        name in used or kind == "ref_meg"
        for name, kind in zip(info.ch_names, info.get_channel_types(), strict=True)
    ]
    info = with_average_reference(mne.pick_info(info, np.flatnonzero(keep)))
    forward = _sphere_forward(info.copy(), sources.copy())
    if noise is None:
        covariance = mne.make_ad_hoc_cov(info)
    else:
        covariance = mne.read_cov(noise)
        spelling = {channel_key(name): name for name in channels}
        covariance["names"] = [spelling.get(channel_key(n), n) for n in covariance["names"]]
    return make_inverse_operator(info, forward, covariance)


def _sphere_forward(info: mne.Info, sources: mne.SourceSpaces) -> mne.Forward:
    """Moves the electrodes and the sources that it is given."""
    # MNE compares sources in the MRI's frame with a sphere in the head's, and silently drops
    # those that then seem to lie outside, a third of the brain. So the frames are made one.
    to_head = invert_transform(head_to_template())
    for part in sources:
        part["rr"] = apply_trans(to_head, part["rr"])
        part["nn"] = apply_trans(to_head, part["nn"], move=False)
    inside = places(sources)
    centre = (inside.min(0) + inside.max(0)) / 2
    centre += 1e-4  # a source at the very centre has no magnetic field
    radius = 1.02 * np.linalg.norm(inside - centre, axis=1).max() / _BRAIN
    types = info.get_channel_types()
    electrodes = [ch for ch, kind in zip(info["chs"], types, strict=True) if kind == "eeg"]
    if electrodes:  # the model's potentials hold only on its surface
        positions = compute_cap_positions(info, [channel["ch_name"] for channel in electrodes])
        for channel, outwards in zip(electrodes, positions - centre, strict=True):
            channel["loc"][:3] = centre + radius * outwards / np.linalg.norm(outwards)
    return mne.make_forward_solution(
        info,
        mne.transforms.Transform("head", "mri"),
        sources,
        mne.make_sphere_model(centre, radius if "eeg" in types else None),
        meg=set(types) != {"eeg"},
        eeg="eeg" in types,
        ignore_ref=not info.compensation_grade,
        on_inside="ignore",  # the sphere is wider than a head, and MEG does not feel its radius
    )


def kernel_of(
    operator: InverseOperator, info: mne.Info, good: list[str], settings: SpaceSettings, what: str
) -> tuple[list[str], NDArray]:
    """Return the channels in the study's spelling, and (sources, components, channels)."""
    spelling = {channel_key(name): name for name in good}
    needed = operator["noise_cov"].ch_names
    if lacking := [name for name in needed if channel_key(name) not in spelling]:
        raise InputError(
            f"{what} needs the channels {', '.join(lacking[:10])}, which are bad, flat or left out "
            "by study.channels. Make the operator without them, or take them in."
        )
    channels = [spelling[channel_key(name)] for name in needed]
    own = mne.pick_info(info, [info.ch_names.index(name) for name in channels])
    own.rename_channels(dict(zip(channels, needed, strict=True)))
    impulses = mne.EvokedArray(np.eye(len(channels)), with_average_reference(own))
    # A magnitude would not be linear in the sensors, so every component keeps its sign.
    fixed = operator["source_ori"] == mne.io.constants.FIFF.FIFFV_MNE_FIXED_ORI
    orientation = None if fixed else "normal" if operator["src"].kind == "surface" else "vector"
    estimate = apply_inverse(impulses, operator, settings.snr**-2, settings.method, orientation)
    return channels, estimate.data.reshape(len(estimate.data), -1, len(channels))
