"""A buoy's record, for `watch --export` and the page's downloads."""

import math
from collections.abc import Callable, Iterator
from sqlite3 import Connection

from reefcast.core.reading import Reading, Stamp
from reefcast.core.times import iso
from reefcast.forecast.prediction import HIGH, LOW
from reefcast.outlets.series import Row
from reefcast_shore.archive import events, forecasts, observations
from reefcast_shore.forecast import extreme_of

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

    def readings(self) -> Iterator[Reading]:
        """A reading's `boot` is not sent ashore."""
        for each in observations.between(self._database, self._buoy, *self._period_s):
            values = {name: value.received() for name, value in each.values.items() if self._is_shown(name)}
            yield Reading(
                each.reading_id, Stamp("", 0, each.time.timestamp(), each.time_trusted), each.instrument, values
            )

    def alerts(self) -> Iterator[Row]:
        yield _ALERTS_HEADER.split(",")
        for event in events.between(self._database, self._buoy, *self._period_s):
            worst = (
                (event.worst.value, event.worst.unit)
                if event.worst and self._is_shown(event.worst.channel)
                else ("", "")
            )
            what = event.name, event.basis, event.severity, event.message
            when = iso(event.since_s), iso(event.until_s), bool(event.dated)
            yield [*when, *what, *worst, event.acknowledged_by or ""]

    def forecasts(self) -> Iterator[Row]:
        yield _FORECASTS_HEADER.split(",")
        for forecast in forecasts.between(self._database, self._buoy, *self._period_s):
            issued = iso(forecast.issued_at.timestamp())
            times = [iso(each.timestamp()) for each in forecast.valid_at]
            for name, each in forecast.variables.items():
                what = forecast.time_trusted, forecast.model, name, each.unit
                extremes = [extreme_of(forecast, name, side).value for side in (LOW, HIGH)]
                for time, *values in zip(times, each.value, each.lower, each.upper):
                    yield [issued, time, *what, *values, *extremes]
