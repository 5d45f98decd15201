"""One simulated head inside a real MEG helmet: its lead fields and its noise."""

import mne
import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from heschl.simulate.cortex import RATE, RESPONSES

NOISE_RMS = 150e-15  # tesla, usual for axial gradiometers in this band
_SENSOR_SHARE = 0.05  # of the noise's power; the rest is background activity of the brain
_CENTRE, _RADIUS, _BACKGROUND = np.array([0.0, 0.0, 0.04]), 0.07, 200


def sensor_array(system: str = "ctf151", rate: float = RATE) -> mne.Info:
    """The axial gradiometers of a CTF system, as MNE ships them."""
    canonical = mne.channels.read_meg_canonical_info(system, verbose="error")
    info = mne.create_info(canonical.ch_names, rate, "mag")
    for channel, source in zip(info["chs"], canonical["chs"], strict=True):
        channel.update(loc=source["loc"], coil_type=source["coil_type"])
    # The head's centre sits at the helmet's, which is 21 mm below the device's origin.
    seat = mne.transforms.translation(*(_CENTRE - [0, -0.0045, -0.021]))
    info["dev_head_t"] = mne.transforms.Transform("meg", "head", seat)
    info["line_freq"] = 50
    return info


class Head:
    def __init__(self, info: mne.Info, rng: np.random.Generator) -> None:
        self._rng = rng
        right = np.array([response.position for response in RESPONSES])
        places = np.stack([right, right * [-1, 1, 1]]) + rng.normal(0, 0.003, (2, 1, 3))
        # Currents in auditory cortex run up and down, across the Sylvian fissure.
        directions = np.array([0, 0.4, 1]) + rng.normal(0, 0.15, places.shape)
        outward = rng.normal(size=(_BACKGROUND, 3))
        outward[:, 2] = np.abs(outward[:, 2])
        depth = _RADIUS * rng.uniform(0.5, 1, (_BACKGROUND, 1))
        background = _CENTRE + depth * outward / np.linalg.norm(outward, axis=1, keepdims=True)
        fields = _lead_fields(
            info,
            np.vstack([*places, background]),
            np.vstack([*directions, rng.normal(size=(_BACKGROUND, 3))]),
        )
        count = len(RESPONSES)
        self.auditory = fields[:, :count] + fields[:, count : 2 * count]  # (sensors, responses)
        self._background = fields[:, 2 * count :]

    def noise(self, length: int) -> NDArray[np.float64]:
        """Return (sensors, time): 1/f activity with an alpha peak, and white sensor noise."""
        frequencies = np.fft.rfftfreq(length, 1 / RATE)
        power = 1 / np.maximum(frequencies, 0.5) + 0.3 * np.exp(-0.5 * (frequencies - 10) ** 2)
        white = self._rng.standard_normal((_BACKGROUND, length))
        # The files hold float32, in which the transforms are twice as fast.
        mixed = (self._background / self._background.std() @ white).astype(np.float32)
        brain = irfft(rfft(mixed) * np.sqrt(power, dtype=np.float32), length)
        brain *= np.sqrt(1 - _SENSOR_SHARE) / brain.std()
        return NOISE_RMS * (brain + np.sqrt(_SENSOR_SHARE) * self._rng.standard_normal(brain.shape))


def _lead_fields(info: mne.Info, places: NDArray, directions: NDArray) -> NDArray[np.float64]:
    """Return (sensors, dipoles) in a spherical conductor."""
    with mne.use_log_level("error"):
        space = mne.setup_volume_source_space(pos={"rr": places, "nn": directions})
        sphere = mne.make_sphere_model(_CENTRE, head_radius=None)
        forward = mne.make_forward_solution(info, None, space, sphere, eeg=False)
    free = forward["sol"]["data"].reshape(len(info.ch_names), -1, 3)
    return np.einsum("sdk,dk->sd", free, directions / np.linalg.norm(directions, axis=1)[:, None])
