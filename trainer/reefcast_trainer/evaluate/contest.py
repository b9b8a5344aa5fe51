"""The windows that every model in a benchmark shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reefcast.errors import UserError
from reefcast.forecast.features import fill_gaps
from reefcast.variables import HORIZON, HOUR_S, TIDE, VERTICAL_VELOCITY, Array, Position, present
from reefcast_trainer.files.record import Record
from reefcast_trainer.fit.fitted import Fitted
from reefcast_trainer.fit.paper import Standard, complete
from reefcast_trainer.fit.tuning import Examples
from reefcast_trainer.fit.windows import Windows, split

SPLITS = ("train", "validation", "test")


class Sizes(NamedTuple):
    leads: Sequence[int]
    windows: tuple[float, float, float]  # the most in each split, over all sites
    tree_share: float
    recurrent_steps: int


QUICK = Sizes((1, 3, 6, 12, 18, 24), (12_000, 2000, 400), 1 / 3, 600)
FULL = Sizes(range(1, HORIZON + 1), (np.inf, np.inf, np.inf), 1, 1500)


class Site(NamedTuple):
    standard: Standard
    whole: dict[str, Windows]  # by split
    shared: dict[str, Windows]  # the complete windows that all models get


@dataclass
class Contest:
    sites: dict[str, Site]
    variables: list[int]
    derived: list[int]
    sizes: Sizes
    seed: int
    # Left by the models that have them, for the report.
    importances: Array | None = None
    settings: dict[str, object] = field(default_factory=dict)
    defaults: dict[str, tuple[Fitted, Array]] = field(default_factory=dict)

    @property
    def lead_slots(self) -> list[int]:
        return [lead - 1 for lead in self.sizes.leads]

    @cached_property
    def pooled(self) -> dict[str, Examples]:
        """By split: 48-hour pasts and 24-hour futures, standardized per site."""

        def pool(name: str) -> Examples:
            pairs = [
                (
                    site.standard.apply(fill_gaps(site.shared[name].past())[0]),
                    site.standard.apply(site.shared[name].future()),
                )
                for site in self.sites.values()
            ]
            return Examples(*map(np.concatenate, zip(*pairs)))

        return {name: pool(name) for name in SPLITS}

    def flat(self, name: str) -> Examples:
        past, future = self.pooled[name]
        return Examples(past.reshape(len(past), -1), future[:, self.lead_slots])

    def in_own_units(self, standardized: Array) -> Array:
        counts = [len(site.shared["test"]) for site in self.sites.values()]
        _, means, scales = zip(*(site.standard for site in self.sites.values()))
        values: Array = (
            standardized * np.repeat(scales, counts, axis=0)[:, None] + np.repeat(means, counts, axis=0)[:, None]
        )
        return values


def prepare(records: Mapping[str, Record], position: Position | None, sizes: Sizes, seed: int) -> Contest:
    common = set.intersection(*(set(present(record.values)) for record in records.values()))
    if not common:
        raise UserError("the sites have no variable in common; benchmark them one at a time")
    derived = [VERTICAL_VELOCITY] * (TIDE in common and VERTICAL_VELOCITY not in common)
    variables, sites = sorted({*common, *derived}), {}
    for name, record in records.items():
        if len(record.hours) < 60 * 24:
            raise UserError(f"{name} has {len(record.hours)} hourly values; a benchmark needs at least 60 days of them")
        if derived:
            rise = np.diff(record.values[:, TIDE], prepend=np.nan) / HOUR_S
            record.values[:, VERTICAL_VELOCITY] = np.where(np.diff(record.hours, prepend=0) == 1, rise, np.nan)
        whole = dict(zip(SPLITS, split(record, position, 0.7, 0.8)))
        try:
            shared = {
                s: complete(whole[s], variables).thinned(int(min(most / len(records), 1e9)))
                for s, most in zip(SPLITS, sizes.windows)
            }
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        sites[name] = Site(Standard.of(whole["train"], variables), whole, shared)
    return Contest(sites, variables, derived, sizes, seed)
