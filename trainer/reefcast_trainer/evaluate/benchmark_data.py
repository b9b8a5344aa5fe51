"""The windows that every model in a benchmark shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS, HourlySeries
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES, TIDE, VERTICAL_VELOCITY, present
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.features import fill_gaps
from reefcast.quality.cleaning import rate_of_rise
from reefcast_trainer.evaluate.replay import Forecaster
from reefcast_trainer.files.record import CleanRecord
from reefcast_trainer.fit.paper import Scaler, complete
from reefcast_trainer.fit.tuning import Examples
from reefcast_trainer.windows import Windows, split

SPLITS = ("train", "validation", "test")
_CUTS = (0.7, 0.8)  # the paper's 70/10/20
_MIN_DAYS = 60


class Sizes(NamedTuple):
    leads: Sequence[int]
    windows: tuple[float, float, float]  # the most in each split, over all sites
    tree_share: float
    recurrent_steps: int


QUICK = Sizes((1, 3, 6, 12, 18, 24), (12_000, 2000, 400), 1 / 3, 600)
FULL = Sizes(range(1, HORIZON_HOURS + 1), (np.inf, np.inf, np.inf), 1, 1500)


class Site(NamedTuple):
    scaler: Scaler
    whole: dict[str, Windows]  # by split
    shared: dict[str, Windows]  # the complete windows that all models get


class Entry(NamedTuple):
    """What one model returns. Those that have more to tell the report fill in the rest."""

    forecasts: Array  # (test window, lead, variable), standardized
    importances: Array | None = None  # (hour, variable)
    settings: dict[str, object] = {}
    forecasters: dict[str, Forecaster] = {}  # by site


@dataclass(frozen=True)
class BenchmarkData:
    sites: dict[str, Site]
    variables: list[int]  # slots; these are the `variable` axis of the standardized arrays
    derived: list[int]  # those of them that no site measured
    sizes: Sizes
    seed: int

    @property
    def lead_slots(self) -> list[int]:
        return [lead - 1 for lead in self.sizes.leads]

    @cached_property
    def pooled(self) -> dict[str, Examples]:
        """By split: 48-hour pasts and 24-hour futures, standardized per site."""

        def pool(name: str) -> Examples:
            pairs = [
                (
                    site.scaler.apply(fill_gaps(site.shared[name].past()).values),
                    site.scaler.apply(site.shared[name].future()),
                )
                for site in self.sites.values()
            ]
            return Examples(*map(np.concatenate, zip(*pairs)))

        return {name: pool(name) for name in SPLITS}

    def flat(self, name: str) -> Examples:
        """A split with each past as one row, and only the chosen leads."""
        past, future = self.pooled[name]
        return Examples(past.reshape(len(past), -1), future[:, self.lead_slots])

    def in_own_units(self, standardized: Array) -> Array:
        """Of test windows (window, lead, variable)."""
        counts = [len(site.shared["test"]) for site in self.sites.values()]
        _, means, scales = zip(*(site.scaler for site in self.sites.values()))
        values: Array = (
            standardized * np.repeat(scales, counts, axis=0)[:, None] + np.repeat(means, counts, axis=0)[:, None]
        )
        return values


def _with_surface_velocity(record: HourlySeries) -> HourlySeries:
    """The paper has a vertical velocity and no station does, so the tide's rate of rise stands in."""
    values = record.values.copy()
    values[:, VERTICAL_VELOCITY] = rate_of_rise(record.hours * float(HOUR_S), values[:, TIDE])
    return HourlySeries(record.hours, values)


def prepare(records: Mapping[str, CleanRecord], position: Position | None, sizes: Sizes, seed: int) -> BenchmarkData:
    """Split each site by time, and keep the variables that all sites have."""
    common = set.intersection(*(set(present(record.hourly.values)) for record in records.values()))
    if not common:
        raise UserError("the sites have no variable in common; benchmark them one at a time")
    lacks_velocity = TIDE in common and VERTICAL_VELOCITY not in common
    variables = sorted(common | {VERTICAL_VELOCITY} if lacks_velocity else common)
    measured = {name for record in records.values() for name in record.layout.measured}
    derived = [slot for slot in variables if slot not in common or FORECAST_VARIABLES[slot] not in measured]
    sites = {}
    for name, record in records.items():
        hourly = _with_surface_velocity(record.hourly) if lacks_velocity else record.hourly
        if len(hourly.hours) < _MIN_DAYS * 24:
            raise UserError(
                f"{name} has {len(hourly.hours)} hourly values; a benchmark needs at least {_MIN_DAYS} days of them"
            )
        whole = dict(zip(SPLITS, split(hourly, position, *_CUTS)))
        try:
            shared = {
                s: complete(whole[s], variables).thinned(int(min(most / len(records), 1e9)))
                for s, most in zip(SPLITS, sizes.windows)
            }
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        sites[name] = Site(Scaler.of(whole["train"], variables), whole, shared)
    return BenchmarkData(sites, variables, derived, sizes, seed)
