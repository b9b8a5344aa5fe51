"""Who answers: the site model, else the general one, else the naive forecast."""

from pathlib import Path
from typing import NamedTuple

from reefcast.forecast.installed import GENERAL, site_bundle
from reefcast.forecast.naive import NAIVE_PATHS, naive_prediction
from reefcast.forecast.prediction import Prediction
from reefcast.forecast.worker import ModelError, Worker
from reefcast.variables import Array, Position


class Answer(NamedTuple):
    model: str
    prediction: Prediction
    paths: Array
    warnings: list[str]


def best_answer(
    worker: Worker, state_folder: Path, window: Array, hour: int | None, position: Position | None
) -> Answer:
    site, failures = site_bundle(state_folder), []
    for name, path in [("site", site)] * site.exists() + [("general", GENERAL)]:
        try:
            reply = worker.ask(path, window, hour, position)
        except ModelError as error:
            failures.append(f"the {name} model failed: {error}")
        else:
            return Answer(reply.label, *reply.unpack(), failures + reply.warnings)
    return Answer("naive", naive_prediction(window), NAIVE_PATHS, failures)
