"""From an instrument's sample to flagged values: convert, calibrate, derive, check."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from reefcast.errors import UserError
from reefcast.messages import Value
from reefcast.quality.checks import Reason, check, flags_of
from reefcast.quality.ring import Ring
from reefcast.seawater import oxygen_solubility_mgl, practical_salinity, salinity_from_specific
from reefcast.sensors.bus import Sample
from reefcast.sensors.driver import Raw
from reefcast.sensors.settings import Channel
from reefcast.units import HELPER_UNITS, conversion
from reefcast.variables import HOUR_S, UNITS, VARIABLES

_FAILING = ~(Reason.GROSS_RANGE - 1)
_UNITS = UNITS | HELPER_UNITS | {"depth": "m"}


def assess(sample: Sample, utc_s: float, ring: Ring, measured: Collection[str], in_service: bool) -> dict[str, Value]:
    """`measured` names every channel on the buoy; only what none of them gives is derived."""
    channels = {channel.name: channel for channel in sample.instrument.channels}
    numbers, reasons = {}, {}
    for name, channel in channels.items():
        numbers[name], reasons[name] = _calibrated(channel, sample.values.get(name, Raw(math.nan)))
    sources = {}
    for name, number, inputs in _derive(numbers, ring.water(utc_s), measured):
        numbers[name], reasons[name], sources[name] = round(float(number), 4), 0, inputs
    reasons = {name: bits | Reason.SERVICE * in_service for name, bits in reasons.items()}

    earlier = ring.lookback(sample.instrument.name, utc_s)
    verdicts = check(
        np.array([*(row.utc_s for row in earlier), utc_s]),
        np.array([*(row.values for row in earlier), [numbers.get(name, np.nan) for name in VARIABLES]]),
        np.array([*(row.reasons for row in earlier), [reasons.get(name, 0) for name in VARIABLES]]),
    )[-1]
    reasons |= {name: int(bits) for name, bits in zip(VARIABLES, verdicts) if name in numbers}
    for name, inputs in sources.items():
        for source in inputs:
            reasons[name] |= reasons.get(source, 0) & _FAILING

    if "tide" in channels and "vertical_velocity" not in measured:
        then, level = ring.last_good.get("tide", (-math.inf, math.nan))
        rate = (numbers["tide"] - level) / (utc_s - then) if 30 < utc_s - then < 2 * HOUR_S else math.nan
        numbers["vertical_velocity"], reasons["vertical_velocity"] = round(rate, 8), reasons["tide"]

    values = {}
    for name, number in numbers.items():
        bits = reasons[name] | (Reason.UNCOMPARED if name not in UNITS else 0)
        flag = flags_of(np.array(number), np.array(bits)).item()
        words = tuple(
            str(reason.name).lower() for reason in Reason(bits) if reason > Reason.UNCOMPARED or name in UNITS
        )
        unit = _UNITS.get(name) or channels[name].unit
        values[name] = Value(None if math.isnan(number) else number, unit, flag, words, name not in channels)
    return values


def _calibrated(channel: Channel, raw: Raw) -> tuple[float, int]:
    try:
        gain, offset = conversion("tide" if channel.name == "depth" else channel.name, raw.unit or channel.unit)
    except UserError:  # the instrument was switched to a unit that this quantity cannot have
        return math.nan, Reason.INSTRUMENT_FAULT
    if raw.value == 0 and channel.name in ("do_mgl", "do_percent"):
        return 0.0, raw.reason  # what a dead sensor sends; an offset would disguise it
    number = (raw.value * gain + offset) * channel.gain + channel.offset
    return (round(number, 7) if math.isfinite(number) else math.nan), raw.reason


def _derive(
    own: Mapping[str, float], others: Mapping[str, float], measured: Collection[str]
) -> Iterator[tuple[str, float, list[str]]]:
    """Each derived value with its inputs. Later steps see what the caller has added to `own`."""

    def water(name: str, low: float, high: float) -> float:
        value = own.get(name, others.get(name, math.nan))
        return value if low <= value <= high else math.nan

    temperature = water("temperature", -5, 45)
    if "salinity" not in measured:
        if "conductivity" in own:
            yield (
                "salinity",
                float(practical_salinity(water("conductivity", -1, 200), temperature)),
                ["conductivity", "temperature"],
            )
        elif "specific_conductance" in own and "conductivity" not in measured:
            specific = water("specific_conductance", -1, 200)
            yield "salinity", float(salinity_from_specific(specific, temperature)), ["specific_conductance"]
    solubility = float(oxygen_solubility_mgl(temperature, water("salinity", 0, 70)))
    if "temperature" in measured and {"salinity", "conductivity", "specific_conductance"} & set(measured):
        if "do_percent" in own and "do_mgl" not in measured:
            yield "do_mgl", own["do_percent"] / 100 * solubility, ["do_percent", "temperature", "salinity"]
        elif "do_mgl" in own and "do_percent" not in measured:
            yield "do_percent", 100 * own["do_mgl"] / solubility, ["do_mgl", "temperature", "salinity"]
