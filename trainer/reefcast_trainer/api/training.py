"""`reefcast.train`."""

import re
from numbers import Integral
from pathlib import Path
from typing import Unpack

import torch
from threadpoolctl import threadpool_limits

from reefcast.durable import check_destination
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.model import Model
from reefcast.outlets.files import FORMATS
from reefcast_trainer.api import inputs
from reefcast_trainer.api.inputs import Data, File, Reading, log
from reefcast_trainer.compile.assemble import assemble
from reefcast_trainer.evaluate.report import write_training_report
from reefcast_trainer.evaluate.verdict import manifest_of, validation_scores
from reefcast_trainer.fit.training import train_site
from reefcast_trainer.models.recipe import load_recipe


def train(
    table: Data,
    out: File,
    *,
    position: Position | None = None,
    weather: Data | None = None,
    recipe: File = "default",
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Model:
    """Fit, compile and verify a site's model, as `reefcast train` does.

    Args:
        table: from `read`, or any table that it could read; or the files themselves. A week is the least.
        out: the bundle to write, such as "site.reef". Its report goes beside it, as "site.report.html".
        position: (north, east) in degrees.
        weather: the weather forecast that was at hand each hour, as a table or a file.
        recipe: "default", "paper" or a TOML file.
        seed: the same input and seed give the same model.
        reading: `tz`, `column`, `date_order`, `station` and `depth`.

    Returns:
        The model, as `load_model` would give it. Its `manifest.verdict` says whether it is worth installing.

    Raises:
        UserError: the message names the cause and the remedy.
    """
    bundle = Path(out)
    sources, weather_sources = inputs.sources_in(table), inputs.weather_sources_in(weather)
    check_destination(bundle, *inputs.paths_in(*sources, *weather_sources))
    if bundle.suffix and bundle.suffix.lower() in FORMATS:
        raise UserError(f"cannot write {bundle} as {bundle.suffix}; a model is a bundle, so end its name in .reef")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**31):
        raise UserError("seed must be a whole number, 0 or more")
    settings = load_recipe(str(recipe))
    position = inputs.checked_position(position)
    options = inputs.read_options(reading)
    record = inputs.cleaned_record(sources, options)
    hourly_weather = inputs.weather_for(record.hourly, weather_sources, options, position)
    # One BLAS thread, so that a notebook gets the command's sums. The caller's random numbers are left as they were.
    with threadpool_limits(1, "blas"), torch.random.fork_rng(devices=[]):
        training = train_site(record.hourly, settings, position, seed, hourly_weather)
        name = re.sub(r"[^\w.-]", "_", bundle.stem)
        scores = validation_scores(name, training)
        manifest = manifest_of(name, training, scores, settings, seed)
        assemble(bundle, manifest, training.fitted, training.error_scenarios, training.held, say=log.info)
    report = bundle.with_name(f"{bundle.stem}.report.html")
    write_training_report(report, training, manifest, scores, record.dropped)
    log.info(f"Wrote {bundle} and {report}\n\n{scores.tables()}\n")
    return Model(bundle)
