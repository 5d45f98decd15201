"""Sound files with several channels, and truncated ones."""

from io import BytesIO

import numpy as np
import pytest
import soundfile
from builders import write_corpus, write_study
from scipy.signal import resample

from heschl.core import paths
from heschl.core.audio import read_sound
from heschl.core.errors import InputError
from heschl.formats.corpus import open_corpus
from heschl.formats.soundtracks import open_soundtracks

RATE = 16000


def create_bursts(seed, seconds=6):
    """Return modulated noise with a pause in the second second."""
    rng = np.random.default_rng(seed)
    envelope = np.abs(resample(rng.normal(size=6 * seconds), seconds * RATE))
    envelope[RATE : 2 * RATE] = 0
    return envelope * rng.normal(0, 0.05, len(envelope))


def delay_signal(samples, sample_count):
    phases = -2j * np.pi * sample_count * np.fft.rfftfreq(len(samples))
    return np.fft.irfft(np.fft.rfft(samples) * np.exp(phases), len(samples))


def write_channels(directory, channels, name="sound.wav", subtype="FLOAT"):
    soundfile.write(directory / name, np.column_stack(channels), RATE, subtype)
    return directory / name


def encode_sound(container, subtype=None, **options):
    file = BytesIO()
    soundfile.write(file, SIGNAL, RATE, subtype, format=container, **options)
    return file.getvalue()


def read_content(directory, content):
    (directory / "sound.bin").write_bytes(content)
    return read_sound(directory / "sound.bin", "test")


SIGNAL, OTHER = create_bursts(0), create_bursts(1)
NOISE = np.random.default_rng(2).normal(size=len(SIGNAL))
TIME = np.arange(len(SIGNAL)) / RATE
TRIGGERS = np.where(np.arange(len(SIGNAL)) % (3 * RATE) == 100, 0.5, 0)


@pytest.mark.parametrize(
    ("channels", "name", "subtype"),
    [
        ([SIGNAL, SIGNAL], "a.wav", "PCM_16"),
        ([SIGNAL, 0.1 * SIGNAL + 0.01], "a.wav", "PCM_16"),
        ([SIGNAL, SIGNAL + 0.005 * NOISE], "a.flac", "PCM_16"),
        ([SIGNAL, 0.6 * SIGNAL], "a.mp3", "MPEG_LAYER_III"),
        ([SIGNAL, 0.6 * SIGNAL], "a.ogg", "VORBIS"),
        ([SIGNAL, 0.6 * SIGNAL], "a.ogg", "OPUS"),
        ([1e-4 * NOISE, SIGNAL], "a.wav", "PCM_16"),
        ([SIGNAL, 0 * SIGNAL, 0.5 * SIGNAL, SIGNAL], "a.wav", "PCM_24"),
        ([0 * SIGNAL, 0 * SIGNAL], "a.wav", "PCM_16"),
        ([np.sin(6000 * TIME) / 2, np.sin(6000 * TIME) / 3], "a.wav", "PCM_16"),
        ([SIGNAL[:3], 0.5 * SIGNAL[:3]], "a.wav", "FLOAT"),
    ],
)
def test_channels_with_one_signal_are_averaged(tmp_path, channels, name, subtype):
    path = write_channels(tmp_path, channels, name, subtype)
    expected = soundfile.read(path, dtype="float32")[0].mean(1)
    np.testing.assert_allclose(read_sound(path, "test").samples, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(("gain", "delay"), [(-0.99, 0), (0.9, 8), (0.9, -2.5), (-0.5, 11.3)])
def test_inverted_or_delayed_channel_does_not_cancel(tmp_path, gain, delay):
    path = write_channels(tmp_path, [gain * delay_signal(SIGNAL, delay), SIGNAL])
    np.testing.assert_array_equal(read_sound(path, "test").samples, SIGNAL.astype(np.float32))


@pytest.mark.parametrize(
    "channels",
    [
        [SIGNAL, OTHER],
        [SIGNAL, 0.1 * OTHER],
        [SIGNAL, np.where(TIME < 5.6, SIGNAL, OTHER)],
        [SIGNAL, np.where(TIME < 5.6, SIGNAL, -SIGNAL)],
        [SIGNAL, np.where(TIME < 5.6, SIGNAL, 0)],
        [SIGNAL, SIGNAL + np.where(np.abs(TIME - 1.5) < 0.3, 0.01 * NOISE, 0)],
        [SIGNAL, TRIGGERS],
        [np.where(TIME % 3 < 0.1, 0.9, 0), SIGNAL],
        [np.sign(TIME % 3 - 0.1), 0.004 * NOISE],
        [SIGNAL, SIGNAL, OTHER],
        [SIGNAL, delay_signal(SIGNAL, RATE // 50)],
    ],
)
def test_different_channels_are_refused(tmp_path, channels):
    with pytest.raises(InputError, match=r"sound\.wav: its channels 1 and . carry .* mono file"):
        read_sound(write_channels(tmp_path, channels), "test")


def test_stereo_channel_resolves_a_dichotic_study(project, refusal):
    write_study(project.folder, listeners=("01",))
    path = project.folder / "study/stimuli/b.wav"
    story, rate = soundfile.read(path, dtype="float32")
    soundfile.write(path, np.column_stack([story[::-1], story]), rate, "FLOAT")
    for command in ("check", "data"):
        assert "study.stereo_channel" in refusal(command)
    project.set({"study.stereo_channel": 3})
    assert "has 2 channels" in " ".join(refusal("data").split())
    for choice, expected in ((2, story), ("mean", (story + story[::-1]) / 2)):
        project.set({"study.stereo_channel": choice})
        project.heschl("data")
        with open_soundtracks(project.folder / "data/cache/soundtracks.h5") as study:
            actual = study.render(study.tracks[1], rate)[2 * rate :][: len(story)]
        assert np.corrcoef(actual, expected)[0, 1] > 0.9999


def test_stereo_channel_resolves_a_dichotic_corpus(project, refusal):
    write_corpus(project.folder / "corpus")
    write_channels(project.folder / "corpus", [OTHER, SIGNAL], "up0.wav")
    assert "corpus.stereo_channel" in refusal("corpus")
    project.set({"corpus.stereo_channel": 2})
    project.heschl("corpus")
    with open_corpus(paths.corpus("default")) as corpus:
        (clip,) = (clip for clip in corpus if clip.audio == "up0.wav")
        np.testing.assert_array_equal(corpus.sound(clip).samples, SIGNAL.astype(np.float32))


FORMATS = [
    *((name, None) for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "NIST", "FLAC", "MP3")),
    ("WAV", "IMA_ADPCM"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
]


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
def test_truncated_file_is_refused(tmp_path, container, subtype):
    content = encode_sound(container, subtype)
    for length in (len(content) * 2 // 5, len(content) - 10):
        with pytest.raises(InputError, match=r"sound\.bin is truncated"):
            read_content(tmp_path, content[:length])


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
def test_trailing_metadata_is_accepted(tmp_path, container, subtype):
    for trailer in (b"", b"TAG" + bytes(125)):
        sound = read_content(tmp_path, encode_sound(container, subtype) + trailer)
        assert sound.duration == pytest.approx(6, abs=0.07)


def test_truncation_is_found_after_long_metadata(tmp_path):
    content = encode_sound("WAV")
    content = content[:36] + b"JUNK\x03\0\0\0abc\0" * 300 + content[36:]
    assert read_content(tmp_path, content).duration == 6
    with pytest.raises(InputError, match="declares 192000 bytes of audio, and it holds 191000"):
        read_content(tmp_path, content[:-1000])


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_needs_exactly_one_ended_stream(tmp_path, subtype):
    content = encode_sound("OGG", subtype)
    with pytest.raises(InputError, match="no end-of-stream"):
        read_content(tmp_path, content[: content.rindex(b"OggS")])
    with pytest.raises(InputError, match="chains several"):
        read_content(tmp_path, content + content)


def test_mp3_is_checked_with_and_without_its_length_header(tmp_path):
    content = encode_sound("MP3", bitrate_mode="CONSTANT", compression_level=0.5)
    frame_bytes = content.index(content[:3], 4)
    tag = b"ID3\x03\0\0\0\0\x20\0" + bytes(4096)
    assert read_content(tmp_path, tag + content).duration == 6
    assert read_content(tmp_path, tag + content[frame_bytes:]).duration > 6
    with pytest.raises(InputError, match="declares 96000 samples"):
        read_content(tmp_path, tag + content[: 50 * frame_bytes])
    with pytest.raises(InputError, match="last MP3 frame is incomplete"):
        read_content(tmp_path, content[frame_bytes:-50])
    with pytest.raises(InputError, match="only 96000 are decoded"):
        read_content(tmp_path, content + content)


@pytest.mark.parametrize(
    ("riff_size", "data_size"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)]
)
def test_streamed_wav_is_read_whole(tmp_path, riff_size, data_size):
    content = bytearray(encode_sound("WAV"))
    content[4:8], content[40:44] = riff_size.to_bytes(4, "little"), data_size.to_bytes(4, "little")
    np.testing.assert_allclose(read_content(tmp_path, content).samples, SIGNAL, atol=1e-4)
