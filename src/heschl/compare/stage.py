"""Test each predictor against the baseline: metrics, tables and the report's section."""

import pandas as pd
from rich.box import SIMPLE
from rich.table import Table

from heschl.compare import section
from heschl.compare.comparison import SCORES, Comparison
from heschl.core import paths
from heschl.core.console import console
from heschl.core.files import write_json
from heschl.core.names import BASELINE
from heschl.core.params import Params
from heschl.formats.fits import open_all_fits
from heschl.formats.responses import open_responses
from heschl.formats.sections import write_frame, write_section

_DIGITS = 7
_TESTED = ["ci_low", "ci_high", "p"]


def run(params: Params) -> None:
    with (
        open_responses(paths.RESPONSES) as responses,
        open_all_fits(params, responses.digest) as by,
    ):
        result = Comparison(params, by, responses)
        with write_section(
            paths.FIGURES / "trf", "Temporal response functions", responses.simulated
        ) as out:
            section.write(out, result)
    _write_metrics(result)
    tables = {
        "scores": result.table()
        .fillna({"unique_rho": 0})
        .join(result.scores.predictors["look_ahead"]),
        "listeners": result.scores.by_listener,
        "regions": result.regions_by_listener,
    }
    for name, table in tables.items():
        write_frame(paths.METRICS / f"{name}.csv", table, responses.simulated)
    console.print(_summary(result))


def _nested(table: pd.DataFrame, keys: list[str], values: list[str]) -> dict:
    """DVC shows NaN as always changed, so what cannot be known is null."""
    tree: dict = {}
    for row in table.to_dict("records"):
        node = tree
        for key in keys:
            node = node.setdefault(row[key], {})
        for name in values[:1] if row.get("predictor") == BASELINE else values:
            node[name] = None if pd.isna(row[name]) else round(row[name], _DIGITS)
    return tree


def _write_metrics(result: Comparison) -> None:
    contrasts = {
        "twins": _nested(result.twins.means, ["contrast"], ["difference", *_TESTED]),
        "named": _nested(result.named.means, ["contrast"], ["difference", *_TESTED]),
        "partitions": _nested(
            result.partitions.means, ["partition", "part"], ["variance", *_TESTED]
        ),
        "shifted": _nested(
            result.scores.means[1:].reset_index(), ["predictor"], ["shifted_rho", "shifted_p"]
        ),
        "best_layers": _nested(result.best_layers, ["network", "reduction"], ["unique_rho"]),
    }
    ceiling = result.bounds["ceiling"].mean()
    metrics = {
        "scores": _nested(result.table(), ["predictor"], SCORES),
        "regions": _nested(result.regions, ["space", "region", "predictor"], SCORES),
        "contrasts": contrasts,
        "study": {
            "simulated": result.responses.simulated,
            "listeners": len(result.scores.listeners),
            "ceiling": None if pd.isna(ceiling) else round(ceiling, _DIGITS),
            "channels_left_out": result.left_out(),
            "artefacts": result.summarise_artefacts(),
        },
    }
    for name, content in metrics.items():
        write_json(paths.METRICS / f"{name}.json", content)


def _summary(result: Comparison) -> Table:
    origin = "simulated" if result.responses.simulated else "recorded"
    title = f"Held-out correlation, mean of {len(result.scores.listeners)} {origin} listeners"
    table = Table(title=title, box=SIMPLE, pad_edge=False, collapse_padding=True)
    table.add_column("predictor", overflow="fold")
    styles = {"rho_cv": ".4f", "delta_rho": "+.4f", "unique_rho": "+.4f", "p": ".3g"}
    for heading in styles:
        table.add_column(heading, justify="right", no_wrap=True)
    for name in [BASELINE, *result.scores.ranked()]:
        row = result.scores.means.loc[name]
        cells = [f"{row[key]:{style}}".replace("nan", "") for key, style in styles.items()]
        table.add_row(name, *cells[: 1 if name == BASELINE else None])
    return table
