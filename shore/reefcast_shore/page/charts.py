"""One channel's cells, as a chart in the reader's units."""

from collections import Counter

import numpy as np
from msgspec import Struct

from reefcast.alerts.rules import shipped_rules
from reefcast.core.alert import Severity
from reefcast.core.arrays import Array
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.messages import Threshold, thresholds_of
from reefcast_shore.archive.days import DOUBTED, HIGHEST, LOWEST, SUSPECTED, Channel
from reefcast_shore.buoy import Buoy
from reefcast_shore.page.alert_lines import Moment
from reefcast_shore.page.status import ON_CARD, limits_on
from reefcast_shore.style import Quantity, Style

Numbers = list[float]  # NaN goes as null
_FIRST = list(dict.fromkeys([*ON_CARD, *FORECAST_VARIABLES]))


class Line(Struct):
    value: float
    label: str
    severity: Severity


class Extreme(Struct):
    value: float
    text: str
    range: str
    at_s: float
    give_or_take_h: int


class Ahead(Struct):
    times_s: Numbers
    value: Numbers
    lower: Numbers
    upper: Numbers
    low: Extreme
    high: Extreme
    is_mostly_naive: bool


class Chart(Struct, omit_defaults=True):
    channel: str
    label: str
    unit: str
    decimals: int
    low: Numbers  # by cell
    high: Numbers | None  # None if no cell has two different values
    suspect: list[tuple[int, float]]  # a cell, and its value
    doubtful: list[tuple[int, float]]
    lines: list[Line]
    extremes: list[Moment] = []
    foreseen: list[Numbers] = []  # by forecast cell: each hour's value, or each day's low and high
    ahead: Ahead | None = None


def in_order(channels: list[Channel]) -> list[Channel]:
    return sorted(channels, key=lambda each: (_FIRST.index(each[0]) if each[0] in _FIRST else len(_FIRST), each))


def numbers(quantity: Quantity, values: Array | Numbers) -> Numbers:
    """To one more decimal than is shown, so that a quiet day's curve has no steps."""
    converted = np.asarray(values, float) * quantity.gain + quantity.offset
    rounded: Numbers = (converted.round(quantity.decimals + 1) + 0).tolist()
    return rounded


def _dots(quantity: Quantity, cells: Array) -> list[tuple[int, float]]:
    where = np.flatnonzero(np.isfinite(cells))
    return list(zip(where.tolist(), numbers(quantity, cells[where])))


def _as_shipped(threshold: Threshold) -> Threshold:
    """A buoy of release 0.1 does not say which side of a threshold is the bad one."""
    shipped = thresholds_of(filter(None, [shipped_rules().get(threshold.rule)]))
    return next((each for each in shipped if threshold.side is None and each.value == threshold.value), threshold)


def _lines(buoy: Buoy, channel: str, quantity: Quantity) -> list[Line]:
    """Passing one condition of a rule that has several means nothing, so those get no line."""
    conditions = Counter(each.rule for each in buoy.thresholds())
    lines = []
    for each in buoy.thresholds():
        if each.variable == channel and conditions[each.rule] == 1:
            known = _as_shipped(each)
            lasting = f" for {known.hours} h" if known.hours > 1 else ""
            label = f"{each.severity.capitalize()} {known.side or 'at'} {quantity.brief(each.value)}{lasting}"
            lines.append(Line(quantity.converted(each.value), label, each.severity))
    return lines


def chart_of(buoy: Buoy, channel: Channel, cells: Array, style: Style) -> Chart:
    quantity = style.quantity(*channel)
    has_spread = bool((cells[HIGHEST] > cells[LOWEST]).any())
    return Chart(
        channel=channel[0],
        label=quantity.label,
        unit="" if quantity.unit == quantity.label else quantity.unit,
        decimals=quantity.decimals,
        low=numbers(quantity, cells[LOWEST]),
        high=numbers(quantity, cells[HIGHEST]) if has_spread else None,
        suspect=_dots(quantity, cells[SUSPECTED]),
        doubtful=_dots(quantity, cells[DOUBTED]),
        lines=_lines(buoy, channel[0], quantity),
    )


def extremes_of(buoy: Buoy, channel: Channel, cells: Array, times_s: Array, style: Style) -> list[Moment]:
    """The lowest and the highest, if there is any value."""
    if not np.isfinite(cells[LOWEST]).any():
        return []
    quantity = style.quantity(*channel)
    found = (LOWEST, np.nanargmin(cells[LOWEST])), (HIGHEST, np.nanargmax(cells[HIGHEST]))
    return [
        Moment(quantity.fixed(round(float(cells[layer, cell]), 5), limits_on(buoy, channel[0])), float(times_s[cell]))
        for layer, cell in found
    ]
