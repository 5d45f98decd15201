"""A picture of each run: what played, in which fold, and what is left out."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from heschl.study.plan import Run

PER_PAGE = 40  # runs
# Red and grey already mean BAD and recorded.
_STRONG = [0, 2, 4, 8, 10, 12, 16, 18]
_COLOURS = [
    *colormaps["tab20"](_STRONG + [i + 1 for i in _STRONG]),
    *colormaps["tab20b"]([0, 4, 8, 16]),
]
_LETTERS = 200  # of a stimulus's name that fit across the picture


def draw(runs: list[tuple[Run, list[NDArray]]], rate: float, title: str, path: Path) -> None:
    """Each run comes with the fold of each sample of each of its soundtracks."""
    figure = Figure(figsize=(13, 1.4 + 0.4 * len(runs)))
    axes, seen = figure.add_subplot(), set()
    longest = max(run.recording.duration for run, _ in runs)
    for row, (run, folds) in enumerate(runs):
        axes.broken_barh([(0, run.recording.duration)], (row - 0.42, 0.84), color="#e8e8e8")
        clips = [(start + c.onset, c) for start, track in run.played for c in track.clips]
        played = [(onset, clip.duration) for onset, clip in clips]
        # Snapped to pixels, many short words would vanish and look like pauses.
        axes.broken_barh(played, (row - 0.38, 0.3), color="#222222", linewidth=0, snap=False)
        for onset, clip in clips:
            if clip.duration / longest * _LETTERS > len(name := f" {clip.label}"):
                axes.text(onset, row - 0.22, name, c="w", size=6, va="center", parse_math=False)
        words = [start + word.onset for start, track in run.played for word in track.words]
        axes.plot(words, np.full(len(words), row), "|", color="#222222", ms=3, mew=0.4)
        spans, colours = [], []
        for (start, _), labels in zip(run.played, folds, strict=False):
            cuts = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
            for first, last in pairwise(cuts):
                if (fold := labels[first]) >= 0:
                    spans.append((start + first / rate, (last - first) / rate))
                    colours.append(_COLOURS[fold])
                    seen.add(fold)
        axes.broken_barh(spans, (row + 0.1, 0.28), facecolors=colours, linewidth=0, snap=False)
        bad = [(a, b - a) for a, b in run.bad]
        axes.broken_barh(bad, (row - 0.42, 0.84), facecolor="none", edgecolor="red", hatch="///")
        joins = [discontinuity.time for discontinuity in run.discontinuities]
        axes.vlines(joins, row - 0.5, row + 0.5, color="red", linestyle="dotted")
    names = [run.recording.path.stem for run, _ in runs]
    names = [
        n if r.listener in n else f"{r.listener} {n}" for n, (r, _) in zip(names, runs, strict=True)
    ]
    axes.set_yticks(range(len(runs)), names, parse_math=False, fontsize=8)
    axes.set(ylim=(len(runs) - 0.4, -0.6), xlabel="Seconds from the first sample")
    axes.margins(x=0.01)
    key = {"recorded": "#e8e8e8", "sound": "#222222"}
    key |= {f"scored in fold {fold + 1}": _COLOURS[fold] for fold in sorted(seen)}
    handles: list[Artist] = [Patch(color=colour, label=label) for label, colour in key.items()]
    handles.insert(2, Line2D([], [], color="#222222", ls="", marker="|", label="word onset"))
    handles.append(Patch(facecolor="none", edgecolor="red", hatch="///", label="BAD"))
    if any(run.discontinuities for run, _ in runs):
        handles.append(Line2D([], [], color="red", ls="dotted", label="discontinuity"))
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    axes.set_title(title, parse_math=False)
    figure.savefig(path, dpi=110, bbox_inches="tight")
