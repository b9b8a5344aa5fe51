"""Years of one buoy, written straight into an archive. It is synthetic water, and so are its forecasts."""

from contextlib import closing

import numpy as np

from reefcast.core.alert import Alert, EndedAlert, Evidence
from reefcast.core.times import hour_moment, moment
from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES, VARIABLES
from reefcast.messages import Forecast, Observation, VariableForecast, WireExtreme, WireValue
from reefcast.simulator.estuary import estuary
from reefcast_shore.archive import events, forecasts, observations, state
from reefcast_shore.archive.database import Archive
from reefcast_shore.archive.stored import StoredBuoy
from reefcast_shore.buoy import Report


def _forecast(buoy, hour, day):
    """It is always 0.5 too high."""
    variables = {}
    for name, true in zip(FORECAST_VARIABLES, day.T):
        value, lower, upper = ((true + shift).round(3).tolist() for shift in (0.5, -0.5, 1.5))
        low, high = (
            WireExtreme(each, each - 1, each + 1, hour_moment(hour + 9), 2) for each in (min(value), max(value))
        )
        variables[name] = VariableForecast(VARIABLES[name].unit, value, lower, upper, low, high)
    valid_at = [hour_moment(hour + lead) for lead in range(1, 25)]
    when = {"time_trusted": True, "issued_at": hour_moment(hour), "valid_at": valid_at}
    return Forecast(buoy=buoy, **when, model="general", variables=variables, history={}, risks={})


def write_archive(folder, buoy, end_hour, days):
    """Readings each 15 minutes and a forecast each hour; and an alert on each day under 4 mg/L.

    Returns the readings' times, and their values (reading, variable).
    """
    hours = np.arange(end_hour - 24 * days, end_hour + 24)
    hourly = estuary(hours, seed=5)
    hourly[:, DO_MGL] = np.maximum(hourly[:, DO_MGL] - 1, 0.1)
    times_s = np.arange(hours[0] * 3600, end_hour * 3600, 900)
    values = np.column_stack([np.interp(times_s, hours * 3600, column) for column in hourly.T]).round(3)
    oxygen = values[:, DO_MGL]
    with closing(Archive(folder)) as archive, archive.writing() as database:
        state.save_buoy(database, buoy, StoredBuoy(heard_s=float(times_s[-1])))
        for utc_s, row in zip(times_s.tolist(), values.tolist()):
            channels = {name: WireValue(value, VARIABLES[name].unit, 1) for name, value in zip(FORECAST_VARIABLES, row)}
            channels["battery"] = WireValue(12.5 + utc_s % 86400 / 1e5, "V", 1)
            which = {"reading_id": f"{utc_s:024x}", "revision": 0, "instrument": "sonde"}
            observations.keep(
                database, Observation(buoy=buoy, time=moment(utc_s), time_trusted=True, values=channels, **which)
            )
        for index, hour in enumerate(hours[:-24].tolist()):
            forecasts.keep(database, _forecast(buoy, hour, hourly[index + 1 : index + 25]))
        for day_s, day in zip(times_s.reshape(-1, 96), oxygen.reshape(-1, 96)):
            if day.min() < 4:
                since, until = (moment(each) for each in day_s[day < 4][[0, -1]].tolist())
                worst = Evidence("do_mgl", float(day.min()), "mg/L", since)
                alert = Alert("low_oxygen", "observed", "watch", "Oxygen below 4 mg/L", since, worst=worst)
                events.keep_report(database, buoy, Report("", 1, until, True, [], [EndedAlert(alert, until)]), 0)
    return times_s, values
