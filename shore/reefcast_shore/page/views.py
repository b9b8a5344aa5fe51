"""The present state of the shore, of the fleet and of one buoy."""

import math
from contextlib import suppress

from reefcast.core.series import HISTORY_HOURS
from reefcast.core.times import DAY_S, HOUR_S
from reefcast.forecast.features import MIN_HISTORY_HOURS
from reefcast_shore.archive import days, observations
from reefcast_shore.archive.database import ArchiveError
from reefcast_shore.buoy import Buoy, clock_s_of
from reefcast_shore.page.details import details_of
from reefcast_shore.page.shore import Shore, View
from reefcast_shore.page.status import ON_CARD, STATES, forecast_state, status_of
from reefcast_shore.style import Style


def shore_view(shore: Shore, user: str | None) -> View:
    """`banners` are for everyone, and `problems` for a technician."""
    desk = shore.desk
    banners = []
    if not shore.is_listening():
        banners.append("Alerts cannot arrive: the link to the buoys is down. The figures below are old.")
    if unreachable := desk.post.unreachable():
        banners.append(f"Alerts are not reaching {', '.join(unreachable)}.")
    problems = shore.problems()
    for person in desk.post.people:
        if unheard := [
            name for name in person.buoys or [] if name not in desk.fleet.buoys and name not in desk.fleet.retired
        ]:
            problems.append(f"{person.name}'s `buoys` names {', '.join(unheard)}, which has never been heard")
    return {
        "now_s": desk.now_s(),
        "user": user,
        "banners": banners,
        "problems": problems,
        "ignored": desk.fleet.ignored,
        "has_recipients": bool(desk.post.people),
    }


def fleet_view(shore: Shore, style: Style) -> View:
    """The worst first, and among equals the one with the least oxygen ahead."""
    ranked = []
    for buoy in list(shore.desk.fleet.buoys.values()):
        status = status_of(shore, buoy, ON_CARD, style)
        lowest = buoy.health.outlook.get("do_mgl", [math.inf])[0] if buoy.health else math.inf
        ranked.append(((STATES.index(status.states[0]), lowest, buoy.name), status))
    return {"buoys": [status for _, status in sorted(ranked, key=lambda keyed: keyed[0])]}


def _hours_to_first_forecast(shore: Shore, buoy: Buoy) -> int:
    hours = set()
    if newest := buoy.observation:
        end_s = clock_s_of(newest) + 1
        with suppress(ArchiveError), shore.archive.reading() as database:
            for each in observations.between(database, buoy.name, end_s - HISTORY_HOURS * HOUR_S, end_s):
                if any(value.received().good is not None for value in each.values.values()):
                    hours.add(round(clock_s_of(each) / HOUR_S))
    return max(MIN_HISTORY_HOURS - len(hours), 1)


def buoy_view(shore: Shore, buoy: Buoy, style: Style) -> View:
    first_day = None
    with suppress(ArchiveError), shore.archive.reading() as database:
        first_day = days.first_day(database, buoy.name)
    forecast = forecast_state(buoy, shore.desk.now_s())
    return {
        "buoy": status_of(shore, buoy, filter(shore.may_show, buoy.latest), style),
        "forecast": forecast,
        "hours_to_forecast": _hours_to_first_forecast(shore, buoy) if forecast == "none" else None,
        "first_s": None if first_day is None else first_day * DAY_S,
        "coral": buoy.health and buoy.health.coral,
        "details": details_of(shore, buoy, style),
    }
