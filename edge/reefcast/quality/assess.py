"""From an instrument's sample to flagged values: convert, calibrate, derive, check."""

import math
from collections.abc import Collection

import numpy as np

from reefcast.errors import UserError
from reefcast.messages import Value
from reefcast.quality.checks import FAILING, LIMITS, Reason, check, flags_of
from reefcast.quality.derive import Derived
from reefcast.quality.ring import Cell, Ring, Row, table_of
from reefcast.quality.stations import Station, stations_of
from reefcast.sensors.bus import Sample
from reefcast.sensors.driver import Raw
from reefcast.sensors.settings import Channel
from reefcast.units import HELPER_UNITS, conversion
from reefcast.variables import HOUR_S, OXYGEN, UNITS, VARIABLES

_UNITS = UNITS | HELPER_UNITS | {"depth": "m"}
_SPANS = {name: limits.fail for name, limits in zip(VARIABLES, LIMITS)}
_SPANS |= {"conductivity": (-1, 200), "specific_conductance": (-1, 200)}
_ASSUMED = {"temperature": 25.0, "salinity": 35.0}  # warm sea water holds little oxygen, so this errs towards an alarm
_NEVER_SUBMERGED = ("battery", "air_", "wind_")  # the starts of channel names

Cells = dict[str, Cell]


def assess(sample: Sample, utc_s: float, ring: Ring, measured: Collection[str], in_service: bool) -> dict[str, Value]:
    """`measured` names every channel on the buoy; only what none of them gives is derived."""
    channels = {channel.name: channel for channel in sample.instrument.channels}
    cells = {name: _calibrated(channel, sample.values.get(name, Raw(math.nan))) for name, channel in channels.items()}
    if in_service:
        cells = {name: cell.flagged(Reason.SERVICE) for name, cell in cells.items()}
    variables: dict[str, str] = {}
    for station in stations_of(sample.instrument, measured):
        variables |= {name: variable for variable, name in station.channels.items()}
        inputs = {}
        for derived in station.derived:
            cells[derived.name], inputs[derived.name] = _derive(derived, cells, ring, utc_s)
        cells |= _checked(station, Row(utc_s, sample.instrument.name, cells), ring)
        for name, sources in inputs.items():
            for source in sources:
                cells[name] = cells[name].flagged(cells[source].reasons & FAILING)
    if "tide" in channels and "vertical_velocity" not in measured:
        variables["vertical_velocity"] = "vertical_velocity"
        cells["vertical_velocity"] = _rate_of_rise(cells["tide"], ring, utc_s)

    values = {}
    for name, cell in cells.items():
        unit = _UNITS.get(variables[name]) or channels[name].unit
        values[name] = _value(cell, unit, has_checks=variables[name] in UNITS, derived=name not in channels)
    return values


def _calibrated(channel: Channel, raw: Raw) -> Cell:
    try:
        gain, offset = conversion(channel.quantity, raw.unit or channel.unit)
    except UserError:  # the instrument was switched to a unit that this quantity cannot have
        return Cell(math.nan, Reason.INSTRUMENT_FAULT)
    if raw.value == 0 and channel.measures in OXYGEN:
        return Cell(0.0, raw.reason)  # what a dead sensor sends; an offset would disguise it
    number = (raw.value * gain + offset) * channel.gain + channel.offset
    return Cell(round(number, 7) if math.isfinite(number) else math.nan, raw.reason)


def _derive(derived: Derived, cells: Cells, ring: Ring, utc_s: float) -> tuple[Cell, list[str]]:
    """The value, and the channels of this reading whose failure would fail it too."""
    formula = derived.formula
    source = cells[derived.source].number
    if formula.variable == "salinity":
        source = _if_plausible(source, formula.source)
    conditions = []
    inputs = [derived.source]
    reasons = cells[derived.source].reasons & Reason.SERVICE
    for variable, name in zip(formula.conditions, derived.conditions):
        cell = cells.get(name) or Cell(ring.water(utc_s).get(name, math.nan))
        number = math.nan if cell.reasons & Reason.INSTRUMENT_FAULT else _if_plausible(cell.number, variable)
        if math.isnan(number) and formula.variable == "do_mgl":  # a rough value can still raise an alarm
            number = ring.last_good[name][1] if name in ring.last_good else _ASSUMED[variable]
            reasons |= Reason.UNCOMPENSATED
        elif name in cells and formula.needs_conditions:
            inputs.append(name)
        conditions.append(number)
    return Cell(round(float(formula.convert(source, *conditions)), 4), reasons), inputs


def _if_plausible(number: float, variable: str) -> float:
    low, high = _SPANS[variable]
    return number if low <= number <= high else math.nan


def _checked(station: Station, row: Row, ring: Ring) -> Cells:
    rows = [*ring.lookback(row.instrument, row.utc_s), row]
    names = [station.channels.get(variable, "") for variable in VARIABLES]
    values, known = table_of(rows, names)
    depth_m = table_of(rows, [station.channels.get("tide", "depth")])[0][:, 0]
    times_s = np.array([each.utc_s for each in rows])
    verdicts = check(times_s, values, known, depth_m, settled=len(rows) - 1)[-1]
    cells = {name: row.cells[name].flagged(int(bits)) for name, bits in zip(names, verdicts) if name}
    if verdicts[0] & Reason.OUT_OF_WATER:
        submerged = [name for name in station.channels.values() if not name.startswith(_NEVER_SUBMERGED)]
        cells |= {name: row.cells[name].flagged(Reason.OUT_OF_WATER) for name in submerged if name not in cells}
    return cells


def _rate_of_rise(tide: Cell, ring: Ring, utc_s: float) -> Cell:
    then_s, level = ring.last_good.get("tide", (-math.inf, math.nan))
    rate = (tide.number - level) / (utc_s - then_s) if 30 < utc_s - then_s < 2 * HOUR_S else math.nan
    return Cell(round(rate, 8), tide.reasons)


def _value(cell: Cell, unit: str, has_checks: bool, derived: bool) -> Value:
    words = tuple(str(reason.name).lower() for reason in Reason(cell.reasons))
    reasons = cell.reasons if has_checks else cell.reasons | Reason.UNCOMPARED
    flag = flags_of(np.array(cell.number), np.array(reasons)).item()
    return Value(None if math.isnan(cell.number) else cell.number, unit, flag, words, derived)
