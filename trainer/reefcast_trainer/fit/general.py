"""Rebuilds the general model: python -m reefcast_trainer.fit.general DATA_FOLDER OUT [NAME_TO_LEAVE_OUT...]"""

import csv
import sys
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import torch

from reefcast.core.series import HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import VARIABLE_COUNT
from reefcast.forecast.astronomy import Position
from reefcast.forecast.bundle import Manifest, TrainingSite
from reefcast.forecast.features import TRAINING_INPUTS
from reefcast.forecast.installed import MODELS
from reefcast.forecast.naive import NAIVE_SCENARIOS
from reefcast.forecast.prediction import WeatherStart
from reefcast.tomlfile import Settings, read_toml
from reefcast_trainer.compile.assemble import assemble
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import read_record
from reefcast_trainer.files.weather import read_weather
from reefcast_trainer.files.zones import parse_zone
from reefcast_trainer.fit.blend import NetworkAlone
from reefcast_trainer.fit.optimize import train_network
from reefcast_trainer.fit.training import describe_variables
from reefcast_trainer.fit.uncertainty import edges_and_scenarios, scaled_errors
from reefcast_trainer.fit.weather import start_across_sites, taught, with_forecast_errors
from reefcast_trainer.models.fitted import Errors, FittedModel, errors_of
from reefcast_trainer.models.network import Network
from reefcast_trainer.models.recipe import NetworkSettings
from reefcast_trainer.progress import bars
from reefcast_trainer.synthetic import synthetic_record
from reefcast_trainer.windows import split, windows_of

_FITTED_SHARE = 0.94  # of each record; the rest sets the error scenarios
_SCORED_WINDOWS_PER_SITE = 200


class TrainingStation(Settings, frozen=True, kw_only=True):
    name: str
    position: Position
    tide: str = "Depth"
    since: datetime = datetime(1990, 1, 1, tzinfo=UTC)
    until: datetime = datetime(2100, 1, 1, tzinfo=UTC)

    def read(self, folder: Path, whole: bool = False) -> HourlySeries:
        """Without its test period, unless `whole`."""
        options = ReadOptions(parse_zone("-05:00"), {"tide": self.tide})
        record = read_record([folder / self.name], options, lambda _: None).cleaned().hourly
        times_s = record.hours * HOUR_S
        until_s = np.inf if whole else self.until.timestamp()
        return record.part((times_s >= self.since.timestamp()) & (times_s < until_s))


class GeneralRecipe(Settings, frozen=True, kw_only=True):
    kind: Literal["general"]
    gru: NetworkSettings
    station: list[TrainingStation]
    held_out: list[str]  # while settings are chosen; the shipped model trains on them too


class Site(NamedTuple):
    name: str
    record: HourlySeries
    position: Position
    weather_file: Path | None = None


def general_recipe() -> GeneralRecipe:
    return read_toml(MODELS / "general.toml", GeneralRecipe)


def training_sites(data: Path) -> list[Site]:
    """The recipe's stations, and each site whose role is `train`."""
    sites = [Site(each.name, each.read(data / "stations"), each.position) for each in general_recipe().station]
    with (data / "sites/sites.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["role"] == "train":
                record = read_record([data / f"sites/water/{row['name']}.csv.gz"], ReadOptions(), lambda _: None)
                position = float(row["latitude"]), float(row["longitude"])
                weather_file = data / f"sites/weather/{row['weather']}.csv.gz" if row["weather"] else None
                sites.append(Site(row["name"], record.cleaned().hourly, position, weather_file))
    return sites


def _weather_start(fitted: FittedModel, sites: list[Site]) -> WeatherStart:
    knowing_nothing = start_across_sites([])
    learnt = []
    for seed, site in enumerate(sites):
        if site.weather_file:
            observed = read_weather([site.weather_file], ReadOptions(), lambda _: None)
            windows = windows_of(site.record, site.position).scorable()
            learnt.append(
                taught(fitted.predict, windows, with_forecast_errors(observed, seed), knowing_nothing).moments
            )
    return start_across_sites(learnt)


def build(data: Path, out: Path, left_out: Collection[str] = ()) -> None:
    recipe = general_recipe()
    sites = [site for site in training_sites(data) if site.name not in left_out]
    trains, validations = zip(*(split(site.record, site.position, _FITTED_SHARE) for site in sites))
    torch.manual_seed(0)
    network = Network()
    train_network(network, list(trains), recipe.gru, seed=0)
    fitted = FittedModel(NetworkAlone(network))
    fitted.weather_start = _weather_start(fitted, sites)

    held = [validation.thinned(_SCORED_WINDOWS_PER_SITE) for validation in validations if len(validation)]
    predictions = [fitted.predict(windows) for windows in held]
    scaled = np.concatenate([scaled_errors(p, windows.future()) for p, windows in zip(predictions, held)])
    errors = np.ma.masked_invalid([errors_of(p.value, windows) for p, windows in zip(predictions, held)])
    typical = Errors(*errors.mean(axis=0).filled(np.nan))
    periods = [[windows.period() for windows in group] for group in (trains, held)]
    training_period, validation_period = ((min(p)[0], max(end for _, end in p)) for p in periods)
    manifest = Manifest(
        name="general",
        inputs=TRAINING_INPUTS,
        recipe={"kind": recipe.kind, "gru": msgspec.to_builtins(recipe.gru)},
        seed=0,
        position=None,
        training_period=training_period,
        validation_period=validation_period,
        variables=describe_variables(
            np.concatenate([t.values for t in trains]).reshape(-1, VARIABLE_COUNT), typical, fitted
        ),
        verdict=f"At its own sites, its error on held-back days is {typical.ratio():.2f} of the naive forecast's.",
        fitted_to_site=False,
        sites=tuple(TrainingSite(site.name, site.position, train.period()) for site, train in zip(sites, trains)),
    )
    # Synthetic examples, so that the shipped bundle holds none of the sites' readings.
    sample = windows_of(synthetic_record(days=30), None).scorable()
    assemble(out, manifest, fitted, edges_and_scenarios(scaled, NAIVE_SCENARIOS)[1], sample, print)
    print(manifest.verdict)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with bars(shown=True):
        build(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
