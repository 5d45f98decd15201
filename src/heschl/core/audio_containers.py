"""Detect audio files that end before their container says they do.

libsndfile decodes what is left of such a file without an error. Its log (`extra_info`) mentions
some cases, but holds only 2 KB, and is silent on a partial last Vorbis page or MP3 frame.
"""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Literal, NamedTuple

# Sizes that stand for an unknown length in a file that was written to a pipe.
_PLACEHOLDER_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0x7F000008, 2**63 - 1)
_OGG_HEADER_BYTES = 27
_OGG_BEGINNING_FLAG, _OGG_END_FLAG = 2, 4
_MPEG1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MAX_MP3_PADDING = 5 * 1152  # samples: the Xing frame, the codec's delay and the final padding


class _ChunkLayout(NamedTuple):
    first_offset: int
    data_id: bytes
    byte_order: Literal["little", "big"]
    id_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0  # the part of a chunk's size that is not its payload


_CHUNK_LAYOUTS = {
    b"RIFF": _ChunkLayout(12, b"data", "little"),
    b"RIFX": _ChunkLayout(12, b"data", "big"),
    b"RF64": _ChunkLayout(12, b"data", "little"),
    b"riff": _ChunkLayout(40, b"data", "little", 16, 8, 8, 24),  # Wave64
    b"FORM": _ChunkLayout(12, b"SSND", "big"),  # AIFF
}


def find_truncation(path: Path, declared_count: int, decoded_count: int, rate: int) -> str | None:
    """Return the evidence that the audio decoded from `path` is incomplete, or None.

    `declared_count` and `decoded_count` are samples per channel, as libsndfile gives them.
    """
    with _map_file(path) as content:
        start = _skip_id3_tags(content, 0)
        magic = content[start : start + 4]
        if magic in _CHUNK_LAYOUTS:
            return _check_chunks(content, start, _CHUNK_LAYOUTS[magic])
        if magic == b"OggS":
            return _check_ogg_pages(content, start)
        if magic.startswith(b"\xff"):
            if evidence := _check_mp3_frames(content, start, decoded_count, rate):
                return evidence
            if not re.search(b"Xing|Info", content[start : start + 48]):
                return None  # `declared_count` is only an estimate from the file's size
        if magic == b"NIST" and (field := re.search(rb"sample_count -i (\d+)", content[:1024])):
            declared_count = int(field[1])
    if decoded_count < declared_count:
        return f"its header declares {declared_count} samples, and it holds {decoded_count}"
    return None


def repair_streamed_wav(path: Path) -> BytesIO | None:
    """Return a readable copy of a WAV file that was streamed with sizes of 0, or else None.

    libsndfile takes that size literally, whereas 0xFFFFFFFF means the rest of the file.
    """
    with _map_file(path) as content:
        if content[:4] != b"RIFF":
            return None
        riff_size = int.from_bytes(content[4:8], "little")
        for chunk_id, payload, size in _iter_chunks(content, 0, _CHUNK_LAYOUTS[b"RIFF"]):
            is_streamed = riff_size < payload or riff_size in _PLACEHOLDER_SIZES
            if chunk_id == b"data" and size == 0 and is_streamed:
                return BytesIO(content[: payload - 4] + b"\xff" * 4 + content[payload:])
    return None


@contextmanager
def _map_file(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _skip_id3_tags(content: mmap.mmap, offset: int) -> int:
    while content[offset : offset + 3] == b"ID3":
        size_digits = content[offset + 6 : offset + 10]  # base 128
        offset += 10 + sum(digit << 7 * i for i, digit in enumerate(reversed(size_digits)))
    return offset


def _iter_chunks(
    content: mmap.mmap, start: int, layout: _ChunkLayout
) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's identifier, the offset of its payload, and its size field."""
    offset = start + layout.first_offset
    while (payload := offset + layout.id_bytes + layout.size_bytes) <= len(content):
        size = int.from_bytes(content[offset + layout.id_bytes : payload], layout.byte_order)
        yield content[offset : offset + 4], payload, size
        payload_size = max(0, size - layout.counted_header_bytes)
        offset = payload + payload_size + -payload_size % layout.alignment


def _check_chunks(content: mmap.mmap, start: int, layout: _ChunkLayout) -> str | None:
    rf64_size = None
    for chunk_id, payload, size in _iter_chunks(content, start, layout):
        if chunk_id == b"ds64":
            rf64_size = int.from_bytes(content[payload + 8 : payload + 16], "little")
        elif chunk_id == layout.data_id:
            declared_size = size if rf64_size is None else rf64_size
            expected, actual = declared_size - layout.counted_header_bytes, len(content) - payload
            if actual < expected and declared_size not in _PLACEHOLDER_SIZES:
                return f"its header declares {expected} bytes of audio, and it holds {actual}"
            break
    return None


def _check_ogg_pages(content: mmap.mmap, offset: int) -> str | None:
    has_ended = False
    while content[offset : offset + 4] == b"OggS":
        table_start = offset + _OGG_HEADER_BYTES
        if table_start > len(content):
            return "its last Ogg page is incomplete"
        flags, segment_count = content[offset + 5], content[table_start - 1]
        if has_ended and flags & _OGG_BEGINNING_FLAG:
            return "it chains several Ogg streams, and only the first can be decoded"
        table_stop = table_start + segment_count
        offset = table_stop + sum(content[table_start:table_stop])
        if offset > len(content):
            return "its last Ogg page is incomplete"
        has_ended = bool(flags & _OGG_END_FLAG)
    return None if has_ended else "its Ogg stream has no end-of-stream page"


def _check_mp3_frames(content: mmap.mmap, offset: int, decoded_count: int, rate: int) -> str | None:
    """Follow the headers of Layer III frames until the file ends or other data begins."""
    sample_count = 0
    while len(header := content[offset : offset + 4]) == 4:
        is_mpeg1 = header[1] & 0x18 == 0x18
        kbps = (_MPEG1_KBPS if is_mpeg1 else _MPEG2_KBPS)[header[2] >> 4]
        if header[0] != 0xFF or header[1] & 0xE6 != 0xE2 or not kbps:
            break
        frame_samples = 1152 if is_mpeg1 else 576
        padding_bytes = header[2] >> 1 & 1
        offset += frame_samples * kbps * 125 // rate + padding_bytes
        if offset > len(content):
            return "its last MP3 frame is incomplete"
        sample_count += frame_samples
        offset = _skip_id3_tags(content, offset)
    if decoded_count < sample_count - _MAX_MP3_PADDING:
        return f"its MP3 frames hold {sample_count} samples, and only {decoded_count} are decoded"
    return None
