"""Put every predictor's scores on the sensors, or on the points of a source space."""

import numpy as np

from heschl.core import paths
from heschl.core.names import BASELINE, SENSORS
from heschl.core.parallel import workers
from heschl.core.params import Params
from heschl.formats.fits import Fits, open_all_fits
from heschl.formats.hdf5 import require_same
from heschl.formats.maps import Maps, write_maps
from heschl.formats.responses import Responses, open_responses
from heschl.formats.spaces import open_space
from heschl.maps.sensors import sensor_points


def run(params: Params, space: str = SENSORS) -> None:
    with (
        open_responses(paths.RESPONSES) as responses,
        open_all_fits(params, responses.digest) as by,
    ):
        if space == SENSORS:
            maps = _on_sensors(by, responses, params.value("regions"))
        else:
            maps = _on_sources(by, responses, space, params)
        write_maps(paths.maps(space), by[BASELINE].protocol, maps)


def _on_sensors(every: dict[str, Fits], responses: Responses, regions: dict) -> Maps:
    listeners = responses.listeners
    maps = Maps(sensor_points(listeners, regions), [listener.name for listener in listeners])
    number = {name: i for i, name in enumerate(maps.points.names)}
    for i, listener in enumerate(listeners):
        name, own = listener.name, listener.points
        columns = [number[own[channel]] for channel in every[BASELINE].channels[name]]
        for predictor, fits in every.items():
            scores = [(maps.alone, fits.fit(predictor, name).rho.mean(0))]
            if predictor != BASELINE:
                scores.append((maps.unique, fits.joint(predictor, name).unique_rho.mean(0)))
                if (null := fits.null(predictor, name)) is not None:
                    scores.append((maps.null, null))
            for table, rho in scores:
                if predictor not in table:
                    shape = (*rho.shape[:-1], len(listeners), len(number))
                    table[predictor] = np.full(shape, np.nan)
                table[predictor][..., i, columns] = rho
    return maps


def _on_sources(every: dict[str, Fits], responses: Responses, name: str, params: Params) -> Maps:
    from heschl.maps.sources import map_listener, map_size  # torch, which the sensors do not need

    names = [listener.name for listener in responses.listeners]
    with open_space(paths.space(name)) as space:
        require_same(paths.space(name), space.listeners, names, "listeners")
        maps = Maps(space.points, names)
    size = max(map_size(every, listener) for listener in responses.listeners)
    with workers() as pool:
        tasks = [(params, name, listener) for listener in responses.listeners]
        found = list(pool.map(map_listener, tasks, f"Mapping {name}", size))
    for n, table in enumerate((maps.alone, maps.unique)):
        table |= {key: np.array([own[n][key] for own in found]) for key in found[0][n]}
    return maps
