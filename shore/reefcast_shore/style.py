"""One person's time zone and units. The page and the notices both take their figures from here."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from reefcast.core.times import HOUR_S, moment
from reefcast.core.units import TO_CELSIUS, TO_METRES_OF_WATER, TO_MM_OF_RAIN, TO_WIND_SPEED, unit_key
from reefcast.core.variables import Variable
from reefcast.messages import Threshold
from reefcast.outlets.series import KNOWN_CHANNELS

Units = Literal["metric", "us"]
_HEAT_STRESS = {
    "hotspot": Variable(name="hotspot", label="Heat above the usual summer", unit="°C", decimals=1),
    "dhw": Variable(name="dhw", label="Degree heating weeks", unit="°C-weeks", decimals=1),
}
_MAX_DECIMALS = 5
_AMOUNT_IN_TEXT = re.compile(r"(?<![\w.,])(-?\d{1,6}(?:\.\d{1,6})?) ?(°C|m/s|m)(?![\w/²³-])")
_HOURS_IN_TEXT = re.compile(r"(?<=for )(?:over )?(\d{1,3}) hours")


class _UsUnit(NamedTuple):
    name: str
    size: float  # in the metric unit
    zero: float = 0


_FOOT_M = TO_METRES_OF_WATER["ft feet foot"].gain
_FAHRENHEIT = _UsUnit("°F", *TO_CELSIUS["f fahrenheit"])
_US_BY_UNIT = {"°C": _FAHRENHEIT, "m": _UsUnit("ft", _FOOT_M), "m/s": _UsUnit("ft/s", _FOOT_M)}
_US_BY_CHANNEL = {
    "hotspot": _FAHRENHEIT._replace(zero=0),  # a difference
    "wind_speed": _UsUnit("mph", TO_WIND_SPEED["mph"].gain),
    "rain": _UsUnit("in", TO_MM_OF_RAIN["in inch inches inh inhr"].gain),
}


class Quantity(NamedTuple):
    """How one channel is shown."""

    label: str
    unit: str
    decimals: int
    gain: float = 1
    offset: float = 0

    def converted(self, value: float) -> float:
        return value * self.gain + self.offset

    def fixed(self, value: float, limits: Collection[float] = ()) -> str:
        """To its usual decimals; or to more, if it would otherwise look equal to a limit that it is not at."""
        decimals = self._decimals_apart(value, limits, self.decimals)
        return self._with_unit(f"{self.converted(value):z.{decimals}f}")

    def brief(self, value: float, limits: Collection[float] = ()) -> str:
        """Likewise, but to two decimals at least, and without zeros at the end."""
        decimals = self._decimals_apart(value, limits, max(self.decimals, 2))
        return self._with_unit(f"{round(self.converted(value), decimals):zg}")

    def _decimals_apart(self, value: float, limits: Collection[float], decimals: int) -> int:
        shown = self.converted(value)
        for limit in limits:
            while value != limit and decimals < _MAX_DECIMALS:
                if round(shown, decimals) != round(self.converted(limit), decimals):
                    break
                decimals += 1
        return decimals

    def _with_unit(self, number: str) -> str:
        return number if self.unit in ("", self.label) else f"{number} {self.unit}"


@lru_cache(maxsize=1024)
def _quantity(channel: str, unit: str, units: Units) -> Quantity:
    variable = KNOWN_CHANNELS.get(channel) or _HEAT_STRESS.get(channel)
    quantity = Quantity(channel.replace("_", " ").capitalize(), unit, decimals=2)
    if variable:
        quantity = quantity._replace(label=variable.label)
    if variable and (not unit or unit_key(unit) in ("", *variable.conversions)):  # a mast keeps its own units
        quantity = Quantity(variable.label, variable.unit, variable.decimals, *variable.conversion_from(unit))
    by_channel = _US_BY_CHANNEL.get(channel) if variable and quantity.unit == variable.unit else None
    us_unit = by_channel or _US_BY_UNIT.get(quantity.unit)
    if units == "metric" or us_unit is None:
        return quantity
    gain = quantity.gain / us_unit.size
    offset = (quantity.offset - us_unit.zero) / us_unit.size
    decimals = 2 if us_unit.name == "in" else quantity.decimals
    return Quantity(quantity.label, us_unit.name, decimals, gain, offset)


class Style(NamedTuple):
    zone: tzinfo | None = None  # None is this machine's
    units: Units = "metric"

    def local(self, utc_s: float) -> datetime:
        return moment(utc_s).astimezone(self.zone)

    def time(self, when: datetime | float) -> str:
        utc_s = when.timestamp() if isinstance(when, datetime) else when
        return self.local(utc_s).strftime("%a %d %b %H:%M %Z") if 1e8 < utc_s < 1e10 else "an unknown time"

    def quantity(self, channel: str, unit: str = "") -> Quantity:
        """`unit` is that of the channel's values; none means its variable's own."""
        return _quantity(channel, unit, self.units)

    def message(self, text: str, conditions: Sequence[Threshold]) -> str:
        """A rule's message in these units. Only the rule says whether "1 °C" is a temperature or a difference,
        so an amount that is not one of its thresholds is left as it was written."""

        def converted(found: re.Match[str]) -> str:
            number, unit = float(found[1]), found[2]
            for condition in conditions:
                variable = KNOWN_CHANNELS.get(condition.variable)
                could_have_unit = variable is None or variable.unit == unit
                if could_have_unit and abs(condition.value - number) <= 0.5:
                    return self.quantity(condition.variable, unit).brief(number)
            return found[0]

        return text if self.units == "metric" else _AMOUNT_IN_TEXT.sub(converted, text)


def aged(sensor_message: str, raised_for_s: float) -> str:
    """A sensor's alert says for how many hours the fault had lasted when it was raised. This adds those since."""
    hours = int(max(raised_for_s, 0) // HOUR_S)
    return (
        _HOURS_IN_TEXT.sub(lambda found: f"{int(found[1]) + hours} hours", sensor_message) if hours else sensor_message
    )
