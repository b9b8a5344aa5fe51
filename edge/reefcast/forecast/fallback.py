"""Who answers: the site model, else the general one, else the naive forecast."""

from pathlib import Path

from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS
from reefcast.forecast.astronomy import Position
from reefcast.forecast.installed import GENERAL, site_bundle
from reefcast.forecast.naive import NAIVE_SCENARIOS, naive_prediction
from reefcast.forecast.prediction import ModelResult
from reefcast.forecast.worker import ModelError, Worker
from reefcast.presence import is_present


def forecast_with_fallback(
    worker: Worker,
    state_folder: Path,
    weeks: Array,
    hour: int | None,
    position: Position | None,
    has_weather: bool = False,
) -> ModelResult:
    """`weeks` is (hour, variable) and ends with the window. `hour` is None if the clock is not trusted."""
    bundles = {"general": GENERAL}
    failures = []
    try:
        if is_present(site_bundle(state_folder)):
            bundles = {"site": site_bundle(state_folder)} | bundles
    except OSError as error:
        failures.append(f"the site model failed: {error}")
    for name, path in bundles.items():
        try:
            result = worker.ask(path, weeks, hour, position, has_weather)
        except ModelError as error:
            failures.append(f"the {name} model failed: {error}")
        else:
            return result._replace(warnings=(*failures, *result.warnings))
    return ModelResult("naive", naive_prediction(weeks[-HISTORY_HOURS:]), NAIVE_SCENARIOS, tuple(failures))
