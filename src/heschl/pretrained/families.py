"""What each family of encoders takes as input, and when its frames are."""

from collections.abc import Callable, Iterator
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional

from heschl.core.errors import InputError, require_extra

_BATCH = 8  # windows
_SILENCE = -10  # the lowest log10 power in Whisper's spectrogram


class Encoder:
    """wav2vec2, HuBERT and WavLM: unpadded convolutions over the waveform.

    Frame i covers `width` samples from ``i * hop``.
    """

    def __init__(self, network: Any, extractor: Any, commit: str | None) -> None:
        self._network, self._extractor, self.commit = network.eval(), extractor, commit
        self.audio_rate: int = extractor.sampling_rate
        self.hop, self.width, self.centre = self._geometry()
        self._front = self._take_front()

    def _geometry(self) -> tuple[int, int, float]:
        """Return the hop, the width and the first frame's centre, all in samples."""
        kernels, strides = self._network.config.conv_kernel, self._network.config.conv_stride
        width = 1 + sum((kernel - 1) * prod(strides[:i]) for i, kernel in enumerate(kernels))
        return prod(strides), width, width / 2

    def _take_front(self) -> nn.Module:
        """Take the convolutions out of the network, so that windows can share their output."""
        front, self._network.feature_extractor = self._network.feature_extractor, nn.Identity()
        return front

    def frames(self, samples: int) -> int:
        return (samples - self.width) // self.hop + 1

    def get_edge_frame_count(self) -> int | None:
        """Return the number of frames at each end of a window that have a position code.

        They are those whose positional convolution overlaps its zero padding. None means that the
        encoder has absolute positions, so that every frame has a code.
        """
        return max(1, self._network.config.num_conv_pos_embeddings // 2)

    def __call__(self, windows: list[np.ndarray]) -> dict[str, Tensor]:
        """Return each layer's (windows, frames, units). Layer 0 is the Transformer's input."""
        return self._encode(self._prepare(windows), len(windows[0]))

    def slide(self, audio: np.ndarray, size: int, step: int) -> Iterator[dict[str, Tensor]]:
        """The same for `size` samples every `step`, a multiple of the hop, in batches."""
        shared = self._share(audio, size, step)
        windows = sliding_window_view(audio, size)[::step]
        for rows in (slice(first, first + _BATCH) for first in range(0, len(windows), _BATCH)):
            own = self._prepare(list(windows[rows].copy())) if shared is None else shared(rows)
            yield self._encode(own, size)

    @torch.no_grad()
    def _prepare(self, windows: list[np.ndarray]) -> Tensor:
        """The model's own feature extractor normalises each window, as it was in training."""
        batch = self._extractor(windows, sampling_rate=self.audio_rate, return_tensors="pt")
        return self._front(batch[self._extractor.model_input_names[0]].to(self._network.device))

    def _share(self, audio: np.ndarray, size: int, step: int) -> Callable[[slice], Tensor] | None:
        """What `_prepare` gives for some of the windows, if it can be had from one pass."""
        if self._extractor.do_normalize or self._network.config.feat_extract_norm != "layer":
            return None  # statistics of the whole window enter every frame
        frames = self._prepare([audio])[0].unfold(1, self.frames(size), step // self.hop)
        return lambda rows: frames[:, rows].transpose(0, 1)

    @torch.no_grad()
    def _encode(self, inputs: Tensor, samples: int) -> dict[str, Tensor]:
        hidden = self._network(inputs, output_hidden_states=True).hidden_states
        return {f"layer{i}": layer[:, : self.frames(samples)] for i, layer in enumerate(hidden)}


class Whisper(Encoder):
    """Its input is always padded to 30 s, and frame i is centred on ``i * hop``."""

    def _geometry(self) -> tuple[int, int, float]:
        hop = 2 * self._extractor.hop_length
        return hop, hop, 0

    def get_edge_frame_count(self) -> int | None:
        return None

    def _take_front(self) -> nn.Module:
        return nn.Identity()  # its convolutions follow a floor that each window sets for itself

    def _share(self, audio: np.ndarray, size: int, step: int) -> Callable[[slice], Tensor] | None:
        """A window has its own spectrum only where a frame reaches over one of its ends."""
        if self._extractor.dither:
            return None
        hop, half = self._extractor.hop_length, self._extractor.n_fft // 2
        edge, count = ceil(half / hop), size // hop
        sound = torch.tensor(audio, dtype=torch.float32, device=self._network.device)
        inner = self._log_mel(sound[edge * hop - half :])
        inner = inner.unfold(1, count - 2 * edge + 1, step // hop).transpose(0, 1)

        def prepare(rows: slice) -> Tensor:
            windows = functional.pad(sound.unfold(0, size, step)[rows], (half, 0), "reflect")
            head = self._log_mel(windows[:, : (edge - 1) * hop + 2 * half])
            tail = self._log_mel(
                functional.pad(windows[:, (count - edge + 1) * hop :], (0, 2 * half))
            )
            heard = torch.cat([head, inner[rows], tail], dim=2)
            silence = self._extractor.nb_max_frames - heard.shape[2]
            levels = functional.pad(heard, (0, silence), value=_SILENCE)
            return (levels.maximum(heard.amax((1, 2), keepdim=True) - 8) + 4) / 4

        return prepare

    def _log_mel(self, sound: Tensor) -> Tensor:
        """The extractor's spectrogram before its floor and scaling, without padding."""
        size, hop = self._extractor.n_fft, self._extractor.hop_length
        window = torch.hann_window(size, device=sound.device)
        spectra = torch.stft(sound, size, hop, window=window, center=False, return_complex=True)
        bands = torch.from_numpy(self._extractor.mel_filters.T).to(sound)
        return (bands @ spectra.abs().square()).log10().clamp(min=_SILENCE)


FAMILIES = {"wav2vec2": Encoder, "hubert": Encoder, "wavlm": Encoder, "whisper": Whisper}


def load_encoder(source: str, revision: str | None, trained: bool, device: torch.device) -> Encoder:
    """Load no pickle and no remote code. The untrained twin has new weights from seed 0."""
    transformers = require_extra("transformers", "pretrained")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    where = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(source, **where)
        if config.model_type not in FAMILIES:
            raise ValueError(f"It is a {config.model_type} model")
        extractor = transformers.AutoFeatureExtractor.from_pretrained(source, **where)
        torch.manual_seed(0)
        if trained:
            network, report = transformers.AutoModel.from_pretrained(
                source, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **where
            )
            # transformers fills missing weights at random. Only training uses the mask's.
            if missing := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
                raise ValueError(f"It lacks {len(missing)} weights, such as {missing[0]}")
        else:
            network = transformers.AutoModel.from_config(config, dtype=torch.float32)
            if config.model_type == "whisper":
                _initialise_whisper_twin(network.encoder)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{source} cannot be loaded: {str(error).splitlines()[0].rstrip('.')}. "
            f"Name a model of {', '.join(FAMILIES)} with safetensors weights."
        ) from None
    network = network.encoder if config.model_type == "whisper" else network
    # The hub's cache keeps each file in a folder named after its commit.
    cached = transformers.utils.cached_file(source, "config.json", revision=revision)
    commit = None if Path(source).is_dir() else Path(cached).parent.name
    return FAMILIES[config.model_type](network.to(device), extractor, commit)


def _initialise_whisper_twin(encoder: Any) -> None:
    """Make the untrained encoder's states depend on the sound and not on the position.

    With the default initialisation, the sinusoidal embedding dominates the convolutions' output.
    The convolutions get the variance-preserving initialisation that those of wav2vec2 have. The
    embedding is zeroed, because each LayerNorm would multiply it by a function of the sound, and
    no subtraction removes that product.
    """
    nn.init.kaiming_normal_(encoder.conv1.weight)
    nn.init.kaiming_normal_(encoder.conv2.weight)
    nn.init.zeros_(encoder.embed_positions.weight)
