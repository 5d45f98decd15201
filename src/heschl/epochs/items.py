"""Which items get epochs, and when each listener heard them. No signal is read for this."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from heschl.core.errors import InputError
from heschl.epochs.settings import MAX_ITEMS, MIN_ITEMS, EpochSettings
from heschl.formats.soundtracks import Soundtrack
from heschl.study.plan import Hearer
from heschl.study.signals import validity


@dataclass(frozen=True)
class Grid:
    """An epoch's samples."""

    first: float  # seconds after the onset
    rate: int
    count: int


@dataclass(frozen=True)
class Event:
    label: str
    run: int
    start: float  # of its soundtrack in the run
    track: Soundtrack
    onset: float  # on the soundtrack
    usable: bool


def events(listener: Hearer, settings: EpochSettings, grid: Grid) -> list[Event]:
    found = []
    for i, run in enumerate(listener.runs):
        for start, track in run.played:
            if settings.items == "words":
                marks = [(word.label.casefold(), word.onset) for word in track.words]
            else:  # a piece from the middle of a file is not that stimulus's beginning
                marks = [(clip.label, clip.onset) for clip in track.clips if not clip.skip]
            for label, onset in marks:
                first = start + onset + grid.first
                valid = validity(run.recording, run.bad, first, grid.rate, grid.count)
                found.append(Event(label, i, start, track, onset, bool(valid.all())))
    return found


def choose(heard: dict[str, list[Event]], settings: EpochSettings) -> list[str]:
    """The labels that over half of the listeners have, so that each pair has one in common."""
    if not any(heard.values()):
        raise InputError(
            f"epochs.items is {settings.items!r}, but the study has none. "
            "Set study.word_column or study.transcripts, or set epochs.items to stimuli."
        )
    usable = {name: [e.label for e in own if e.usable] for name, own in heard.items()}
    listeners = Counter(label for own in usable.values() for label in set(own))
    counts = Counter(label for own in usable.values() for label in own)
    shared = [label for label in sorted(listeners) if 2 * listeners[label] > len(heard)]
    items = sorted(sorted(shared, key=lambda label: -counts[label])[: settings.most_frequent])
    if not MIN_ITEMS <= len(items) <= MAX_ITEMS:
        remedy = (
            "Check the labels, the BAD spans and any masked artefacts, or shorten the epochs."
            if len(items) < MIN_ITEMS
            else "Set epochs.most_frequent."
        )
        raise InputError(
            f"epochs.items is {settings.items!r}, and most listeners have whole epochs of "
            f"{len(items)} different ones. RSA takes {MIN_ITEMS} to {MAX_ITEMS}. {remedy}"
        )
    for name, own in usable.items():
        if (count := np.isin(items, own).sum()) < MIN_ITEMS:
            raise InputError(
                f"Listener {name} has whole epochs of only {count} of the {len(items)} items, and "
                f"needs {MIN_ITEMS}. Epochs that touch a BAD span or an artefact do not count. "
                "Leave them out of study.listeners."
            )
    return items
