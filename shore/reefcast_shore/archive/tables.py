"""A buoy's record as rows for a CSV file. `watch --export` and the page's downloads both use them."""

import csv
import io
import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from sqlite3 import Connection

import numpy as np

from reefcast.core.reading import Reading, Stamp
from reefcast.core.series import HourlySeries, ReadingSeries
from reefcast.core.times import iso
from reefcast.core.units import SAME, Conversion, unit_key
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.prediction import HIGH, LOW
from reefcast.messages import Observation
from reefcast.plain_csv import Row, as_text, plain_rows, raw_rows
from reefcast.quality.hourly import hourly_values, hours_near
from reefcast_shore.archive import events, forecasts, observations
from reefcast_shore.forecast import extreme_of
from reefcast_shore.style import KNOWN_CHANNELS

_ROWS_AT_A_TIME = 1000
_MAX_COLUMNS = 200
_ALERTS_HEADER = "since,until,time_trusted,name,basis,severity,message,worst,unit,acknowledged_by"
_FORECASTS_HEADER = "issued_at,valid_at,time_trusted,model,variable,unit,value,lower,upper,day_low,day_high"
ChannelFilter = Callable[[str], bool]


class Record:
    """One buoy's, over a period."""

    def __init__(
        self,
        database: Connection,
        buoy: str,
        period_s: tuple[float, float] = (-math.inf, math.inf),
        is_shown: ChannelFilter = lambda _channel: True,
    ) -> None:
        self._database = database
        self._buoy = buoy
        self._period_s = period_s
        self._is_shown = is_shown

    def _observations(self) -> Iterator[Observation]:
        for each in observations.between(self._database, self._buoy, *self._period_s):
            each.values = {name: value for name, value in each.values.items() if self._is_shown(name)}
            yield each

    def readings(self) -> Iterator[Row]:
        """As the buoy's own `export --raw`. Its `boot` is not sent ashore."""
        return raw_rows(
            Reading(o.reading_id, Stamp("", 0, o.time.timestamp(), o.time_trusted), o.instrument, o.received_values())
            for o in self._observations()
        )

    def hourly(self) -> Iterator[Row]:
        """The plain CSV, with every other channel after the forecast ones."""
        good: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))  # a time, a value, …
        for observation in self._observations():
            utc_s = observation.time.timestamp()
            for name, each in observation.values.items():
                repeats_tide = each.derived and name == "vertical_velocity"
                if observation.time_trusted and not repeats_tide and (value := each.received().good) is not None:
                    good[name, each.unit].extend((utc_s, value))
        parts = defaultdict(list)
        for (name, unit), numbers in islice(good.items(), _MAX_COLUMNS):
            header, (gain, offset) = _column_for(name, unit)
            parts[header].append(np.reshape(numbers, (-1, 2)) * [1, gain] + [0, offset])
        headers = [*(name for name in FORECAST_VARIABLES if name in parts), *sorted(parts.keys() - FORECAST_VARIABLES)]
        pairs = [np.concatenate(parts[header]) for header in headers]
        channels = [ReadingSeries(each[:, 0], {"": each[:, 1]}).in_time_order() for each in pairs]
        hours = np.unique(np.concatenate([np.empty(0, np.int64), *(hours_near(each.times_s) for each in channels)]))
        values = np.hstack([np.empty((len(hours), 0)), *(hourly_values(each, hours, [""]) for each in channels)])
        return plain_rows(HourlySeries(hours, values), headers)

    def alerts(self) -> Iterator[Row]:
        yield _ALERTS_HEADER.split(",")
        for event in events.between(self._database, self._buoy, *self._period_s):
            worst = (event.worst.value, as_text(event.worst.unit)) if event.worst else ("", "")
            what = as_text(event.name), event.basis, event.severity, as_text(event.message)
            when = iso(event.since_s), iso(event.until_s), bool(event.dated)
            yield [*when, *what, *worst, as_text(event.acknowledged_by or "")]

    def forecasts(self) -> Iterator[Row]:
        yield _FORECASTS_HEADER.split(",")
        for forecast in forecasts.between(self._database, self._buoy, *self._period_s):
            issued = iso(forecast.issued_at.timestamp())
            times = [iso(each.timestamp()) for each in forecast.valid_at]
            for name, each in forecast.variables.items():
                what = forecast.time_trusted, as_text(forecast.model), as_text(name), as_text(each.unit)
                extremes = [extreme_of(forecast, name, side).value for side in (LOW, HIGH)]
                for time, *values in zip(times, each.value, each.lower, each.upper):
                    yield [issued, time, *what, *values, *extremes]


def _column_for(channel: str, unit: str) -> tuple[str, Conversion]:
    """A known variable goes by its name, in its own unit. The rest are marked, so that `train` takes none of them
    for what it resembles, as it would take a floating sonde's depth for the tide."""
    variable = KNOWN_CHANNELS.get(channel)
    if variable and channel != "depth" and unit_key(unit) in ("", *variable.conversions):
        return channel, variable.conversion_from(unit)
    return as_text(f"{channel} ({unit}, extra)" if unit else f"{channel} (extra)"), SAME


def as_csv(rows: Iterable[Row]) -> Iterator[str]:
    """In pieces, so that years need no more memory than a day."""
    remaining = iter(rows)
    while batch := list(islice(remaining, _ROWS_AT_A_TIME)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(batch)
        yield text.getvalue()
