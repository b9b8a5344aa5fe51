"""How one buoy stands, in a grower's words. Every figure comes with its age."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from reefcast.alerts.observed import seen_in
from reefcast.core.flags import SUSPECT, Reason
from reefcast.core.times import HOUR_S
from reefcast.forecast.prediction import LOW
from reefcast.messages import WireExtreme
from reefcast_shore.buoy import SILENT_AFTER_S, Buoy, Latest, clock_s_of
from reefcast_shore.page.alert_lines import AlertLine, alert_lines
from reefcast_shore.page.shore import Shore
from reefcast_shore.style import Style

State = Literal["alarm", "silent", "watch", "service", "waiting", "clear"]
STATES: tuple[State, ...] = get_args(State)  # the worst first
ON_CARD = ("do_mgl", "temperature", "salinity")
_UNSURE_HOURS = 6
_STUCK = Reason.FLAT_LINE | Reason.FROZEN


class Figure(Struct):
    label: str
    text: str
    age_s: int | None


class Headline(Struct):
    text: str
    at_s: float | None
    is_forecast: bool = True
    is_time_unsure: bool = False


class Status(Struct):
    name: str
    states: list[State]  # all that hold, the worst first
    is_stale: bool  # its figures and alerts may no longer hold
    heard_s: float | None
    alerts: list[AlertLine]
    headline: Headline | None
    figures: dict[str, Figure]
    remarks: list[str]


def forecast_state(buoy: Buoy, now_s: float) -> Literal["none", "stale", "current"]:
    """It is judged by the buoy's own clock, which may be wrong."""
    if buoy.forecast is None:
        return "none"
    place = buoy.forecast.place
    latest = [each for each in (buoy.observation, buoy.health) if each]
    newest_s = max(map(clock_s_of, latest), default=place.clock_s)
    # One from before the clock was changed would be drawn as the future of the newest reading.
    if any(each.time_trusted != place.trusted for each in latest) or place.clock_s > newest_s + HOUR_S:
        return "none"
    age_s = newest_s - place.clock_s + now_s - (buoy.heard_s or buoy.first_seen_s)
    return "stale" if age_s > SILENT_AFTER_S else "current"


def limits_on(buoy: Buoy, channel: str) -> list[float]:
    return [each.value for each in buoy.thresholds() if each.variable == channel]


def _has_overtaken(value: float, extreme: WireExtreme, side: int, limits: list[float]) -> bool:
    """It is beyond the forecast's whole range, or past a threshold that the forecast's extreme is not."""
    if side == LOW:
        return value < extreme.lower or any(value < limit <= extreme.value for limit in limits)
    return value > extreme.upper or any(value >= limit > extreme.value for limit in limits)


def _headline(buoy: Buoy, now_s: float, style: Style) -> Headline | None:
    if buoy.forecast is None or buoy.forecast.gist is None or forecast_state(buoy, now_s) != "current":
        return None
    variable, side, extreme = buoy.forecast.gist
    quantity = style.quantity(variable)
    limits = limits_on(buoy, variable)
    amount = quantity.fixed(extreme.value, limits)
    error_s = buoy.error_of_clock_s(buoy.forecast.place.trusted)
    latest = buoy.latest.get(variable)
    seen = seen_in(latest.value, variable) if latest else None
    if seen and _has_overtaken(seen.value, extreme, side, limits):
        return Headline(f"{quantity.label} is {quantity.fixed(seen.value, limits)} now", None, is_forecast=False)
    return Headline(
        f"{'Lowest' if side == LOW else 'Highest'} {quantity.label.lower()} {amount}",
        None if error_s is None else extreme.expected_at.timestamp() + error_s,
        is_time_unsure=extreme.give_or_take_h > _UNSURE_HOURS,
    )


def _seems_stuck(buoy: Buoy, channel: str) -> bool:
    is_raised = any(alert.name == f"stuck:{channel}" for source in buoy.sources.values() for alert in source.active)
    return is_raised or bool(buoy.latest[channel].value.reasons & _STUCK)


def _figure(buoy: Buoy, channel: str, latest: Latest, now_s: float, style: Style) -> Figure:
    value = latest.value
    quantity = style.quantity(channel, value.unit)
    if value.reasons & Reason.SERVICE:
        text = "in service"
    elif value.is_dry:
        text = "out of the water"
    elif value.value is None or (value.good is None and not seen_in(value, channel)):
        text = "no reading"
    else:
        text = quantity.fixed(value.value, limits_on(buoy, channel))
        if _seems_stuck(buoy, channel):
            text += " (stuck?)"
        elif value.flag >= SUSPECT:
            text += " (doubtful)"
    return Figure(quantity.label, text, None if latest.taken_s is None else round(now_s - latest.taken_s))


def _states(buoy: Buoy, alerts: list[AlertLine], now_s: float) -> list[State]:
    holds = {
        "alarm": any(line.severity == "alarm" for line in alerts),
        "silent": buoy.silent(now_s),
        "watch": (bool(alerts) and alerts[0].severity == "watch") or (buoy.clash and not alerts),
        "service": bool(buoy.health and buoy.health.in_service),
        "waiting": buoy.heard_s is None and not buoy.silent(now_s),
    }
    return [state for state in STATES if holds.get(state)] or ["clear"]


def _remarks(shore: Shore, buoy: Buoy, now_s: float, style: Style) -> list[str]:
    remarks = []
    if buoy.clash:
        remarks.append("Two buoys have this name, and their readings are mixed")
    if (newest := buoy.health or buoy.observation) and not newest.time_trusted:
        remarks.append("Clock not set")
    stuck = [name for name, each in buoy.latest.items() if not each.value.derived and _seems_stuck(buoy, name)]
    remarks += [f"{style.quantity(name).label} probe seems stuck" for name in stuck]
    if forecast_state(buoy, now_s) == "stale" and not buoy.silent(now_s):
        remarks.append("No new forecast")
    remarks += [chore.capitalize() for chore in shore.desk.chores.get(buoy.name, {})]
    if shore.desk.post.people and not shore.desk.post.wakes_someone_for(buoy.name):
        remarks.append("Nobody is told of its alarms")
    return remarks


def status_of(shore: Shore, buoy: Buoy, channels: Iterable[str], style: Style) -> Status:
    now_s = shore.desk.now_s()
    latest = buoy.latest
    figures = {name: _figure(buoy, name, latest[name], now_s, style) for name in channels if name in latest}
    ages_s = [each.age_s for name, each in figures.items() if name in ON_CARD]
    is_old = any(age_s is None or age_s > SILENT_AFTER_S for age_s in ages_s)
    alerts = alert_lines(shore, buoy, style)
    return Status(
        name=buoy.name,
        states=_states(buoy, alerts, now_s),
        is_stale=is_old or buoy.silent(now_s) or not shore.is_listening(),
        heard_s=buoy.heard_s,
        alerts=alerts,
        headline=_headline(buoy, now_s, style),
        figures=figures,
        remarks=_remarks(shore, buoy, now_s, style),
    )
