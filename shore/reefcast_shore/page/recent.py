"""The charts of the last two days, and of the forecast for the next."""

from contextlib import suppress

import numpy as np

from reefcast.core.flags import FAIL
from reefcast.core.series import HISTORY_HOURS, HORIZON_HOURS
from reefcast.core.times import HOUR_S
from reefcast.core.weather import NO_WEATHER, WEATHER_VARIABLES, overlaid
from reefcast.forecast.prediction import HIGH, LOW
from reefcast.messages import Forecast, Observation
from reefcast_shore.archive import days, events, observations, weather
from reefcast_shore.archive.database import ArchiveError
from reefcast_shore.archive.events import Event
from reefcast_shore.buoy import Buoy, clock_s_of
from reefcast_shore.forecast import extreme_of, unpacked
from reefcast_shore.page.charts import Ahead, Extreme, chart_of, in_order, numbers
from reefcast_shore.page.happenings import happenings_view
from reefcast_shore.page.shore import Shore, View
from reefcast_shore.page.status import forecast_state, limits_on
from reefcast_shore.style import Style

_STEP_S = 5 * 60
_CELLS = HISTORY_HOURS * HOUR_S // _STEP_S + 1


def _fill_from(forecast: Forecast, summary: days.Summary, start_s: float, first_kept_s: float) -> None:
    """A shore that is new has only retained messages, and a forecast carries the hours that it was made from."""
    times_s = clock_s_of(forecast) + HOUR_S * np.arange(1 - HISTORY_HOURS, 1)
    for name, history in list(forecast.history.items())[: days.MAX_CHANNELS]:
        usable = (times_s >= start_s) & (times_s < first_kept_s - _STEP_S) & (np.array(history.flag) < FAIL)
        if usable.any():
            cells = summary.setdefault((name, history.unit), days.empty_cells(_CELLS))
            where = ((times_s[usable] - start_s) // _STEP_S).astype(int).clip(max=_CELLS - 1)
            cells[days.LOWEST, where] = cells[days.HIGHEST, where] = np.array(history.value, float)[usable]


def _ahead(buoy: Buoy, forecast: Forecast, name: str, error_s: float, style: Style) -> Ahead:
    variable = forecast.variables[name]
    quantity = style.quantity(name, variable.unit)

    def extreme(side: int) -> Extreme:
        found = extreme_of(forecast, name, side)
        text = quantity.fixed(found.value, limits_on(buoy, name))
        span = f"{quantity._replace(unit='').fixed(found.lower)} to {quantity._replace(unit='').fixed(found.upper)}"
        at_s = found.expected_at.timestamp() + error_s
        return Extreme(quantity.converted(found.value), text, span, at_s, found.give_or_take_h)

    times_s = [each.timestamp() + error_s for each in forecast.valid_at]
    value, lower, upper = (numbers(quantity, each) for each in (variable.value, variable.lower, variable.upper))
    return Ahead(times_s, value, lower, upper, extreme(LOW), extreme(HIGH), variable.naive_share >= 0.5)


def _weather(shore: Shore, buoy: Buoy, style: Style) -> View | None:
    """The newest forecast of wind and sun, after what was kept of those before it."""
    newest = shore.desk.weather.get(buoy.name)
    if newest is None:
        return None
    earlier = NO_WEATHER
    with suppress(ArchiveError), shore.archive.reading() as database:
        earlier = weather.since(database, buoy.name, newest.first_hour - HISTORY_HOURS)
    hours, values = overlaid(earlier, newest.series())
    wind = style.quantity("wind_speed")
    return {
        "times_s": (hours * HOUR_S).tolist(),
        "wind": numbers(wind, values[:, WEATHER_VARIABLES.index("wind_speed")]),
        "wind_unit": wind.unit,
        "sun": values[:, WEATHER_VARIABLES.index("sunlight")].tolist(),
        "credit": newest.credit,
    }


def recent_view(shore: Shore, buoy: Buoy, style: Style) -> View:
    """It ends at the newest reading, by the buoy's clock; the times are then put right, if its error is known."""
    now_s = shore.desk.now_s()
    newest = buoy.observation
    trusted = newest is None or newest.time_trusted
    error_s = buoy.error_of_clock_s(trusted) or 0
    newest_s = clock_s_of(newest) if newest else buoy.heard_s or now_s
    start_s = newest_s // _STEP_S * _STEP_S - HISTORY_HOURS * HOUR_S
    period_s = start_s + error_s, newest_s + error_s + HORIZON_HOURS * HOUR_S
    readings: list[Observation] = []
    happened: list[Event] = []
    with suppress(ArchiveError), shore.archive.reading() as database:
        kept = observations.between(database, buoy.name, start_s, newest_s + 1)
        readings = [each for each in kept if each.time_trusted == trusted]
        happened = events.between(database, buoy.name, *period_s)
    readings += [newest] if newest else []  # which a full disk has not kept
    summary = days.summary_of(readings, start_s, _STEP_S, _CELLS)
    forecast = unpacked(buoy.forecast.packed) if buoy.forecast and forecast_state(buoy, now_s) != "none" else None
    if forecast:
        _fill_from(forecast, summary, start_s, clock_s_of(readings[0]) if readings else now_s)
    charts = []
    for channel in in_order([each for each in summary if shore.may_show(each[0])]):
        chart = chart_of(buoy, channel, summary[channel], style)
        if forecast and channel[0] in forecast.variables and forecast.valid_at[-1].timestamp() + error_s > now_s:
            chart.ahead = _ahead(buoy, forecast, channel[0], error_s, style)
        charts.append(chart)
    return happenings_view(shore, buoy, happened, period_s, style) | {
        "period_s": period_s,
        "step_s": _STEP_S,
        "times_s": (start_s + error_s + _STEP_S * np.arange(_CELLS)).round().astype(int).tolist(),
        "charts": charts,
        "weather": _weather(shore, buoy, style),
        "weather_used": forecast and forecast.weather,
    }
