"""Unpack the packaged speech into a `table` corpus of WAV files.

The test split doubles as the simulated listeners' stimuli, so no network trains on them.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import soundfile

from heschl.core.console import progress
from heschl.core.files import atomic, write_table
from heschl.core.tables import read_table

SPEECH = Path(__file__).parent / "speech"


def unpack(folder: Path) -> None:
    tokens = read_table(SPEECH / "tokens.csv", ["speaker", "text", "split"])
    speakers = sorted({token["speaker"] for token in tokens})
    with ThreadPoolExecutor() as pool:
        decoded = pool.map(soundfile.read, [SPEECH / f"{name}.opus" for name in speakers])
    voices = dict(zip(speakers, decoded, strict=True))
    takes: Counter[str] = Counter()
    corpus, labels = [], []
    with atomic(folder) as draft:
        for token in progress(tokens, "Unpacking the demo's speech"):
            word, speaker, split = token["text"], token["speaker"], token["split"]
            takes[stem := f"{word}-{speaker}"] += 1
            name = f"{stem}-{takes[stem]}.wav"
            samples, rate = voices[speaker]
            (draft / split).mkdir(parents=True, exist_ok=True)
            clip = samples[int(token["start"]) : int(token["stop"])]
            # Given a path, soundfile waits for the disk after each file.
            soundfile.write(wav := BytesIO(), clip, rate, format="WAV")
            (draft / split / name).write_bytes(wav.getbuffer())
            corpus.append(
                {"audio": f"{split}/{name}", "text": word, "speaker": speaker, "split": split}
            )
            if split == "test":
                labels.append({"audio": name, "word": word, "phones": token["phones"]})
        write_table(draft / "corpus.csv", corpus)
        write_table(draft / "test" / "labels.csv", labels)
