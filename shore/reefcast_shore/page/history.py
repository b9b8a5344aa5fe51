"""The charts of any period: what happened, and what had been forecast each midnight."""

import math
from collections import defaultdict
from datetime import datetime, time, timedelta
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.times import DAY_S, HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast_shore.archive import days, events, forecasts, observations
from reefcast_shore.buoy import Buoy
from reefcast_shore.page.charts import chart_of, extremes_of, in_order, numbers
from reefcast_shore.page.happenings import happenings_view
from reefcast_shore.page.shore import Shore, View
from reefcast_shore.style import Style

_FINE_STEPS_S = {3 * DAY_S: 5 * 60, 8 * DAY_S: 15 * 60}  # by the longest period; these read the observations
_LONGEST_HOURLY_S = 32 * DAY_S
_MAX_CELLS = 1100  # more than a chart has pixels. Beyond three years, a cell is several days


def _midnights_s(period_s: tuple[int, int], style: Style) -> Array:
    """The start of each of the period's days, in the reader's zone."""
    first, last = style.local(period_s[0]).date(), style.local(period_s[1] - 1).date()
    dates = (first + timedelta(days=count) for count in range((last - first).days + 1))
    return np.array([datetime.combine(date, time(), style.zone).timestamp() for date in dates], np.int64)


def _foreseen_by_hour(database: Connection, buoy: str, midnights_s: Array, hours: Array) -> dict[str, Array]:
    """By variable, (1, hour)."""
    curves: defaultdict[str, Array] = defaultdict(lambda: np.full((1, len(hours)), np.nan))
    for midnight_s in midnights_s.tolist():
        if forecast := forecasts.standing_at(database, buoy, midnight_s // HOUR_S):
            cells = forecasts.hour_of(forecast) - hours[0] + np.arange(1, HORIZON_HOURS + 1)
            inside = (cells >= 0) & (cells < len(hours))
            for name, variable in forecast.variables.items():
                curves[name][0, cells[inside]] = np.array(variable.value)[inside]
    return curves


def _foreseen_by_day(database: Connection, buoy: str, midnights_s: Array) -> dict[str, Array]:
    """By variable, (low and high, day)."""
    by_day = [forecasts.extremes_standing_at(database, buoy, each_s // HOUR_S) for each_s in midnights_s.tolist()]
    names = set[str]().union(*by_day) & {*FORECAST_VARIABLES}
    return {name: np.array([each.get(name, (np.nan, np.nan)) for each in by_day]).T for name in names}


def _merged(cells: Array, starts: Array) -> Array:
    """(layer, cell) in wider cells, which keep the highest of the second layer and the lowest of the others."""
    merged: Array = np.fmin.reduceat(cells, starts, axis=1)
    merged[days.HIGHEST] = np.fmax.reduceat(cells[days.HIGHEST], starts)
    return merged


class _Grid(NamedTuple):
    step_s: int
    times_s: Array  # at which each cell starts
    summary: days.Summary


def _finest(database: Connection, buoy: str, start_s: int, end_s: int) -> _Grid:
    step_s = next((step_s for longest_s, step_s in _FINE_STEPS_S.items() if end_s - start_s <= longest_s), HOUR_S)
    times_s = np.arange(start_s // step_s * step_s, end_s, step_s)
    if step_s == HOUR_S:
        return _Grid(step_s, times_s, days.hourly(database, buoy, start_s // HOUR_S, start_s // HOUR_S + len(times_s)))
    trusted = (each for each in observations.between(database, buoy, start_s, end_s) if each.time_trusted)
    return _Grid(step_s, times_s, days.summary_of(trusted, int(times_s[0]), step_s, len(times_s)))


def _in_days(hourly: _Grid, midnights_s: Array, days_to_a_cell: int) -> _Grid:
    times_s = midnights_s[::days_to_a_cell]
    starts = np.searchsorted(hourly.times_s, times_s).clip(max=len(hourly.times_s) - 1)
    summary = {channel: _merged(cells, starts) for channel, cells in hourly.summary.items()}
    for cells in summary.values():
        cells[days.SUSPECTED] = np.nan  # most days have one
    return _Grid(days_to_a_cell * DAY_S, times_s, summary)


def history_view(shore: Shore, buoy: Buoy, period_s: tuple[int, int], style: Style) -> View:
    start_s, end_s = period_s
    midnights_s = _midnights_s(period_s, style)
    with shore.archive.reading() as database:
        happened = events.between(database, buoy.name, start_s, end_s)
        finest = _finest(database, buoy.name, start_s, end_s)
        if end_s - start_s <= _LONGEST_HOURLY_S:
            grid = finest
            forecast_times_s = np.arange(start_s // HOUR_S * HOUR_S, end_s, HOUR_S)
            foreseen = _foreseen_by_hour(database, buoy.name, midnights_s, forecast_times_s // HOUR_S)
        else:
            days_to_a_cell = math.ceil(len(midnights_s) / _MAX_CELLS)
            grid = _in_days(finest, midnights_s, days_to_a_cell)
            forecast_times_s = grid.times_s
            first_days = np.arange(0, len(midnights_s), days_to_a_cell)
            by_day = _foreseen_by_day(database, buoy.name, midnights_s)
            foreseen = {name: _merged(cells, first_days) for name, cells in by_day.items()}
    charts = []
    for channel in in_order([each for each in grid.summary if shore.may_show(each[0])]):
        chart = chart_of(buoy, channel, grid.summary[channel], style)
        chart.extremes = extremes_of(buoy, channel, finest.summary[channel], finest.times_s, style)
        chart.foreseen = [numbers(style.quantity(*channel), row) for row in foreseen.get(channel[0], ())]
        charts.append(chart)
    return happenings_view(shore, buoy, happened, period_s, style) | {
        "period_s": period_s,
        "step_s": grid.step_s,
        "times_s": grid.times_s.tolist(),
        "forecast_times_s": forecast_times_s.tolist(),
        "charts": charts,
    }
