"""All the numbers of a comparison, from which the metrics and the report are both written."""

from collections.abc import Mapping

import pandas as pd

from heschl.compare import contrasts, controls, spaces
from heschl.compare.scores import Scores, label
from heschl.compare.settings import StatisticsSettings
from heschl.core import paths
from heschl.core.names import SENSORS
from heschl.core.params import Params
from heschl.formats.fits import Fits
from heschl.formats.hdf5 import require_same
from heschl.formats.maps import read_maps
from heschl.formats.responses import Responses

SCORES = ["rho_cv", "delta_rho", "unique_rho", "ci_low", "ci_high", "p"]


class Comparison:
    def __init__(self, params: Params, every: Mapping[str, Fits], responses: Responses) -> None:
        self.responses, self.settings = responses, params.section("statistics", StatisticsSettings)
        self.scores = scores = Scores(every)
        self.twins, self.named = contrasts.twins(scores), contrasts.named(scores, params)
        self.partitions = contrasts.partitions(scores, params)
        self.best_layers, self.bounds = contrasts.best_layers(scores), controls.bounds(scores)

        self.maps, self.points, regions = {}, {}, []
        for space in [SENSORS, *params.names("source_spaces")]:
            self.maps[space] = maps = read_maps(paths.maps(space), scores.baseline.protocol)
            require_same(paths.maps(space), set(maps.alone), set(every), "predictors")
            self.points[space] = spaces.by_point(maps, scores.others, self.settings)
            regions.append(spaces.by_region(space, maps, scores.others))
        self.regions_by_listener, self.regions = map(pd.concat, zip(*regions, strict=True))

    def table(self) -> pd.DataFrame:
        """The scores of each predictor, beside its twin's contrast and its word error rate."""
        known = self.scores.predictors
        twins = self.twins.means.reindex(columns=["first", "difference", "p"]).set_index("first")
        return (
            known[["predictor"]]
            .join(self.scores.means[SCORES])
            .assign(
                twin=known["pooled"].map(twins["difference"]),
                twin_p=known["pooled"].map(twins["p"]),
                wer=known["wer"].astype(float),
            )
        )

    def summarise_artefacts(self) -> dict[str, dict[str, float]]:
        """Return the count and total seconds of masked artefacts, for each listener with any."""
        return {
            label(listener.name): {
                "count": len(listener.artefacts),
                "seconds": round(sum(artefact.duration for artefact in listener.artefacts), 3),
            }
            for listener in self.responses.listeners
            if listener.artefacts
        }

    def left_out(self) -> dict[str, dict[str, list[str]]]:
        flat = self.scores.baseline.flat
        return {
            label(listener.name): {"bad": listener.bad, "flat": flat[listener.name]}
            for listener in self.responses.listeners
            if listener.bad or flat[listener.name]
        }
