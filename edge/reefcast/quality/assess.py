"""From one instrument's measurements to flagged values."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from reefcast.core.flags import MISSING, Reason, flags_of
from reefcast.core.reading import Measurement, Value
from reefcast.core.series import ReadingSeries
from reefcast.core.variables import VARIABLES
from reefcast.quality.cleaning import clean, rate_of_rise
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings, series_of

_RISE_DECIMALS = 8


def assess(
    layout: Layout, instrument: str, measurements: Mapping[str, Measurement], utc_s: float, recent: RecentReadings
) -> dict[str, Value]:
    """Cleans the new reading at the end of those before it. Returns its values by channel, the derived ones last."""
    earlier = [(reading.stamp.utc_s, reading.values) for reading in recent.lookback(instrument, utc_s)]
    unchecked = {name: Value(each.number, "", MISSING, each.reasons) for name, each in measurements.items()}
    stations = layout.stations[instrument]
    series = series_of([*earlier, (utc_s, unchecked)], [name for each in stations for name in each.channels.values()])
    values = dict.fromkeys(measurements, Value(None, "", MISSING))
    for station in stations:
        cleaned = clean(series, station, len(earlier), recent.last_good)
        values |= next(values_in(cleaned, layout, first=len(earlier)))
        if station.channels.get("tide") == "tide" and "vertical_velocity" not in layout.measured:
            values["vertical_velocity"] = _surface_velocity(cleaned)
    return values


def values_in(cleaned: ReadingSeries, layout: Layout, first: int = 0) -> Iterator[dict[str, Value]]:
    """The values of each reading from the `first` on, by channel."""
    columns = []
    for name, numbers in cleaned.values.items():
        reasons = cleaned.reasons[name][first:]
        flags = flags_of(numbers[first:], reasons if layout.has_checks(name) else reasons | Reason.UNCOMPARED)
        unit = layout.unit(name)
        derived = name not in layout.measured
        cells = zip(numbers[first:].tolist(), flags.tolist(), reasons.tolist())
        columns.append([Value(None if math.isnan(x) else x, unit, flag, bits, derived) for x, flag, bits in cells])
    return (dict(zip(cleaned.values, row)) for row in zip(*columns))


def _surface_velocity(cleaned: ReadingSeries) -> Value:
    """It shares the tide's reasons, so it is given even where the tide failed."""
    tide_m = np.append(cleaned.usable("tide")[:-1], cleaned.values["tide"][-1])
    rate = rate_of_rise(cleaned.times_s, tide_m)[-1].round(_RISE_DECIMALS)
    reasons = cleaned.reasons["tide"][-1]
    number = None if np.isnan(rate) else float(rate)
    return Value(number, VARIABLES["vertical_velocity"].unit, int(flags_of(rate, reasons)), int(reasons), derived=True)
