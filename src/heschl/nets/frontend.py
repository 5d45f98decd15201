"""The causal front end: power in mel or gammatone bands, 100 times a second."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks
from torchaudio.transforms import Spectrogram

from heschl.dsp.level import FLOOR_RMS, SPEECH_RMS

FRAME_RATE = 100
TOP_FREQUENCY = {"mel": 8000, "gammatone": 10_000}


class FrontEnd(nn.Module):
    """Frame i holds the 25 ms that end at (i + 1) / FRAME_RATE.

    `top` is the highest frequency, which is no higher than the training corpus reached.
    Its scaling is fixed before training: statistics of the utterance would reveal the future.
    """

    weights: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, kind: str, bands: int, top: int, snr_db: float) -> None:
        super().__init__()
        self.audio_rate = rate = 16_000 if top <= 8000 else 24_000
        self.hop, window = rate // FRAME_RATE, rate // 40
        self._overlap, self._noise_rms = window - self.hop, SPEECH_RMS * 10 ** (-snr_db / 20)
        self.spectrogram = Spectrogram(
            window, hop_length=self.hop, power=None, center=False, normalized=True
        )
        if kind == "mel":
            weights = melscale_fbanks(window // 2 + 1, 0, top, bands, rate)
        else:
            from gammatone.fftweight import fft_weights  # a second to import

            gains, _ = fft_weights(window, rate, bands, 1, 50, top, window // 2 + 1)
            weights = torch.from_numpy(gains.T.copy()).float().square()
        self.register_buffer("weights", weights)
        self.register_buffer("mean", torch.zeros(bands))
        self.register_buffer("spread", torch.ones(bands))

    def power(self, audio: Tensor, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Turn (frames * hop,) into (frames, bands), and the `past` of the audio that follows."""
        audio = torch.cat([audio.new_zeros(self._overlap) if past is None else past, audio])
        spectra = self.spectrogram(audio).T
        power = spectra.real.square() + spectra.imag.square()  # abs() is several times slower
        return power @ self.weights, audio[-self._overlap :]

    def noise(self, frames: int, generator: torch.Generator) -> Tensor:
        """A waveform of the white noise whose power is added to all that the network hears."""
        return self._noise_rms * torch.randn(frames * self.hop, generator=generator)

    def forward(self, power: Tensor) -> Tensor:
        return (torch.log(power + FLOOR_RMS**2) - self.mean) / self.spread

    def calibrate(self, power: Tensor) -> None:
        """Standardise each band on a sample of training frames, (frames, bands)."""
        spread, self.mean = torch.std_mean(self(power), dim=0)
        self.spread = spread.clamp(min=0.1)
