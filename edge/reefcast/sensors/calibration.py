"""From what an instrument said to measurements in each variable's own unit."""

import math

from reefcast.core.flags import Reason
from reefcast.core.reading import Measurement
from reefcast.core.variables import OXYGEN, conversion
from reefcast.errors import UserError
from reefcast.sensors.bus import Sample
from reefcast.sensors.driver import Raw
from reefcast.sensors.settings import Channel

_DECIMALS = 7  # enough for any sensor, and short of a conversion's rounding noise


def measurements_in(sample: Sample, in_service: bool = False) -> dict[str, Measurement]:
    """One for each of the instrument's channels, whether it answered or not."""
    measurements = {}
    for channel in sample.instrument.channels:
        number, reasons = _calibrated(channel, sample.values.get(channel.name, Raw(math.nan)))
        measurements[channel.name] = Measurement(number, reasons | Reason.SERVICE if in_service else reasons)
    return measurements


def _calibrated(channel: Channel, raw: Raw) -> Measurement:
    try:
        gain, offset = conversion(channel.measures, raw.unit or channel.unit)
    except UserError:  # the instrument was switched to a unit that this variable cannot have
        return Measurement(math.nan, Reason.INSTRUMENT_FAULT)
    if raw.value == 0 and channel.measures in OXYGEN:
        return Measurement(0.0, raw.reason)  # what a dead sensor sends; an offset would disguise it
    number = (raw.value * gain + offset) * channel.gain + channel.offset
    return Measurement(round(number, _DECIMALS) if math.isfinite(number) else math.nan, raw.reason)
