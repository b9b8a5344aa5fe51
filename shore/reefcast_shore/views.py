"""The data behind the page. Every figure comes with its age."""

from contextlib import suppress

from reefcast.alerts.observed import seen_in
from reefcast.core.reading import Value
from reefcast.core.records import recast
from reefcast.core.series import HISTORY_HOURS
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES, VARIABLES
from reefcast.core.weather import NO_WEATHER, WEATHER, overlaid
from reefcast.messages import Forecast, Weather, WireAlert, WireValue
from reefcast_shore.archive import Archive, ArchiveError
from reefcast_shore.buoy import SILENT_AFTER_S, STATES, Buoy, clock_s_of

_ON_CARD = ("do_mgl", "temperature", "salinity")
View = dict[str, object]


def _is_doubtful(name: str, value: Value) -> bool:
    """Failed, and yet it can raise an alarm."""
    return value.good is None and seen_in(value, name) is not None


def _status(buoy: Buoy, channels: list[str], now_s: float, listening: bool) -> View:
    """`stale` says that the figures and alerts may no longer hold."""
    latest = {name: each for name in channels if (each := buoy.latest.get(name))}
    ages_s = {name: None if each.taken_s is None else round(now_s - each.taken_s) for name, each in latest.items()}
    old = any(age_s is None or age_s > SILENT_AFTER_S for age_s in ages_s.values())
    return {
        "state": buoy.state(now_s),
        "silent": buoy.silent(now_s),
        "stale": old or buoy.silent(now_s) or not listening,
        "clash": buoy.clash,
        "latest": {name: each.value.good for name, each in latest.items()},
        "doubtful": {name: each.value.value for name, each in latest.items() if _is_doubtful(name, each.value)},
        "age_s": ages_s,
        "dry": any(each.value.is_dry for each in latest.values()),
    }


def fleet_view(buoys: list[Buoy], now_s: float, listening: bool) -> list[View]:
    """Worst first."""
    rows = []
    for buoy in buoys:
        lowest = buoy.health.outlook.get("do_mgl", (None,))[0] if buoy.health else None
        row = _status(buoy, list(_ON_CARD), now_s, listening)
        row |= {"name": buoy.name, "heard_s": buoy.heard_s, "lowest_oxygen": lowest}
        row["alerts"] = [alert.message for alert in buoy.alerts()]
        rows.append(((STATES.index(str(row["state"])), 99 if lowest is None else lowest, buoy.name), row))
    return [row for _, row in sorted(rows, key=lambda keyed: keyed[0])]


def _forecast_on_the_same_clock(buoy: Buoy) -> Forecast | None:
    """One from before the clock jumped back would be drawn as the future of the newest reading."""
    forecast = buoy.forecast
    newest = buoy.observation
    if forecast and newest and forecast.time_trusted != newest.time_trusted:
        return None
    if forecast and newest and clock_s_of(forecast) > clock_s_of(newest) + HOUR_S:
        return None
    return forecast


def buoy_view(buoy: Buoy, archive: Archive, now_s: float, listening: bool) -> View:
    newest = buoy.observation
    newest_s = clock_s_of(newest) if newest else now_s
    observations = archive.observations(buoy.name, newest_s - HISTORY_HOURS * HOUR_S, newest_s)
    shown = [each for each in observations if newest is None or each.time_trusted == newest.time_trusted]
    if newest and newest.reading_id not in {each.reading_id for each in shown}:  # the disk is full
        shown.append(newest)
    forecast = _forecast_on_the_same_clock(buoy)
    present_s = now_s if forecast and forecast.time_trusted else newest_s
    messages = {"observation": newest, "forecast": forecast, "alert": buoy.alert, "health": buoy.health}
    return _status(buoy, list(buoy.latest), now_s, listening) | {
        "buoy": {"name": buoy.name, "heard_s": buoy.heard_s, "status": buoy.status} | messages,
        "alerts": recast(buoy.alerts(), list[WireAlert]),
        "sensors": {name: WireValue.of(each.value) for name, each in buoy.latest.items()},
        "forecast_stale": bool(forecast and present_s - clock_s_of(forecast) > SILENT_AFTER_S),
        "observations": shown,
    }


def weather_view(newest: Weather | None, archive: Archive) -> View:
    """The newest forecast, after what was kept of those before it."""
    if newest is None:
        return {}
    forecast = newest.series()
    earlier = NO_WEATHER
    with suppress(ArchiveError):
        earlier = archive.weather(newest.buoy, int(forecast.hours[0]) - HISTORY_HOURS)
    hours, values = overlaid(earlier, forecast)
    columns = dict(zip(WEATHER, values.T.tolist()))
    return {"weather": {"times_s": (hours * HOUR_S).tolist(), "values": columns, "credit": newest.credit}}


def variables_view() -> View:
    """The table of variables, as far as the page needs it; and those to chart, in order."""
    table = {
        name: {"label": each.label, "unit": each.unit, "decimals": each.decimals} for name, each in VARIABLES.items()
    }
    return {"variables": table, "charted": list(dict.fromkeys([*_ON_CARD, *FORECAST_VARIABLES]))}
