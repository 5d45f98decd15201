"""An analysis's section of the report: what is shown, in which order and with which words."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from heschl.formats.sections import Section
from heschl.rsa import figures, summary, tables
from heschl.rsa.results import Results


def write(section: Section, results: Results) -> None:
    def draw(name: str, drawing: Callable[..., str], *more: Any) -> None:
        caption = drawing(figure := Figure(layout="constrained"), results, *more)
        section.figure(name, figure, caption)

    small = tables.by_feature(results)
    section.heading("Maps")
    section.text(
        "A map shows where responses are related to a model. It never shows that they encode a "
        "feature, or anything beyond acoustics."
    )
    for warning in summary.warnings(results):
        section.text(warning)
    draw("maps", figures.maps)
    caption = (
        "Each map's peak: its point and lag in seconds, its fit, that fit over the spread of its "
        f"permutations (z), and its {results.settings.correction} p. vif is the factor by which "
        "collinear models inflate the fit's variance."
    )
    section.table("features", small.pop("features"), caption)
    section.heading("Time and lag")
    draw("time_courses", figures.courses)
    if len(results.lags) > 1:
        draw("lags", figures.lags)
    section.heading("Explained variance")
    draw("ceiling", figures.ceiling)
    if results.structure:
        section.heading("Second-order structure")
        draw("similarity", figures.similarity, results.structure)
        draw("second_order", figures.second_order, results.structure)
        caption = (
            "How well each feature divides the phones' model RDMs: mean and standard deviation "
            "over windows. A low Davies-Bouldin index and a high eta squared are good."
        )
        section.table("second_order", small.pop("second_order"), caption)
    for name, table in small.items():
        section.data(name, table)
    section.heading("Methods")
    section.text(summary.methods(results))
