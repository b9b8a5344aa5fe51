"""The words of each notice. It may be read at 3 a.m., and long after it was written."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Literal, NamedTuple

from reefcast.core.alert import Alert, EndedAlert, Evidence, Risk
from reefcast.core.times import duration, moment
from reefcast.core.variables import VARIABLES, Variable
from reefcast_shore.buoy import SILENT_AFTER_S, UNKNOWN_TIME, urgency

Priority = Literal["urgent", "high", "default"]  # ntfy's names
_MAX_NAMES = 20


class Notice(NamedTuple):
    title: str
    text: str
    priority: Priority
    subjects: tuple[str, ...] = ()  # what it raises, or at default priority what it ends


class Context(NamedTuple):
    """Of the report that a notice tells of."""

    buoy: str
    clock_s: float
    trusted: bool
    now_s: float


def local(when: datetime | float) -> str:
    utc_s = when.timestamp() if isinstance(when, datetime) else when
    return moment(utc_s).astimezone().strftime("%a %d %b %H:%M %Z") if 1e8 < utc_s < 1e10 else "an unknown time"


def _amount(evidence: Evidence) -> str:
    return f"{round(evidence.value, 2) + 0:g} {evidence.unit}".strip()


def _began(alert: Alert) -> str:
    return local(alert.since.timestamp() + alert.since_error_s)


def _gist(alert: Alert) -> str:
    """Without the advice that may follow."""
    return alert.message.partition(". ")[0] if alert.basis == "sensor" else alert.message


def _caveat(context: Context) -> list[str]:
    if not context.trusted:
        return [f"The buoy's clock is not set, so its times may be wrong. Received {local(context.now_s)}."]
    age_s = context.now_s - context.clock_s
    if age_s > SILENT_AFTER_S:
        return [f"By the buoy's clock this is {duration(age_s)} old. Received {local(context.now_s)}."]
    return []


def _notice(context: Context, headline: str, lines: list[str], priority: Priority, alerts: Sequence[Alert]) -> Notice:
    names = list(dict.fromkeys(alert.name for alert in alerts))
    text = "\n".join([*lines, *_caveat(context), f"Buoy {context.buoy}; {', '.join(names)}."])
    return Notice(f"{context.buoy}: {headline}", text, priority, tuple(f"{context.buoy}/{name}" for name in names))


def raised(context: Context, alerts: Sequence[Alert], confirmed: bool = False) -> Notice:
    """One notice for all that one report raised, under the title of the worst."""
    alerts = sorted(alerts, key=urgency)
    lines = []
    for alert in alerts:
        line = alert.message
        if alert.reading:
            line += f": {_amount(alert.reading)} at {local(alert.reading.time)}."
            if alert.worst and alert.worst.value != alert.reading.value:
                line += f" Worst {_amount(alert.worst)} at {local(alert.worst.time)}."
        else:
            line += f". Reported {local(context.clock_s) if alert.since == UNKNOWN_TIME else _began(alert)}."
        if alert.unconfirmed:
            line += " Unconfirmed: a second sample could not settle it, so it may be a sensor fault."
        lines.append(line)
    worst = alerts[0]
    headline = f"Confirmed: {worst.message}" if confirmed else worst.message
    if worst.reading and worst.basis == "observed":
        headline += f", at {_amount(worst.reading)}"
    if worst.unconfirmed:
        headline += " (unconfirmed)"
    return _notice(context, headline, lines, "urgent" if worst.severity == "alarm" else "high", alerts)


def _worst_foreseen(risk: Risk) -> str:
    """To the same decimals as the page."""
    variable = VARIABLES.get(risk.variable, Variable(name=risk.variable, label="", unit=""))
    text = f"likely to reach {risk.worst:.{variable.decimals}f} {variable.unit}"
    if risk.worst_case is None:
        return text
    return f"{text}, with a 1 in 20 chance of {risk.worst_case:.{variable.decimals}f} or worse"


def foreseen(context: Context, alerts: Sequence[Alert]) -> Notice:
    alerts = sorted(alerts, key=urgency)
    lines = []
    for alert in alerts:
        line = f"{alert.message}."
        if risk := alert.risk:
            expected = f", expected {local(risk.expected_at)}" if risk.expected_at else ""
            line += f" {risk.probability:.0%} chance within 24 hours{expected};"
            line += f" {_worst_foreseen(risk)}."
        lines.append(line)
    return _notice(context, alerts[0].message, [*lines, f"Forecast made {local(context.clock_s)}."], "high", alerts)


def _spell(ended: Sequence[EndedAlert], worst_of: Sequence[Evidence]) -> str:
    """For the raisings of one alert, in order."""
    times = f" {len(ended)} times" if len(ended) > 1 else ""
    start = "from" if ended[0].alert.basis == "observed" else "raised"
    line = f"{_gist(ended[0].alert)}:{times} {start} {_began(ended[0].alert)}, over by {local(ended[-1].until)}."
    if worst_of:
        line += f" Worst {_amount(worst_of[0])} at {local(worst_of[0].time)}."
    if all(each.alert.unconfirmed for each in ended):
        line += " It was never confirmed."
    return line


def _spells(ended: Sequence[EndedAlert]) -> tuple[list[str], list[Alert]]:
    ordered = sorted(ended, key=lambda each: (urgency(each.alert), each.alert.since))
    lines = []
    for _, group in groupby(ordered, key=lambda each: each.alert.name):
        raisings = list(group)
        lines.append(_spell(raisings, _worst_first(raisings)))
    return lines, [each.alert for each in ordered]


def _worst_first(raisings: Sequence[EndedAlert]) -> list[Evidence]:
    """An alert's last reading is the one that ended it, and so shows which way is worse."""
    worsts = [each.alert.worst for each in raisings if each.alert.worst]
    recovered = next((each.alert.reading.value for each in raisings if each.alert.reading), 0.0)
    return sorted(worsts, key=lambda worst: -abs(worst.value - recovered))


def ended(context: Context, over: Sequence[EndedAlert]) -> Notice:
    lines, alerts = _spells(over)
    if (reading := alerts[0].reading) and alerts[0].basis == "observed":
        lines.append(f"It read {_amount(reading)} at {local(reading.time)}.")
    return _notice(context, f"Ended: {_gist(alerts[0])}", lines, "default", alerts)


def withdrawn(context: Context, alerts: Sequence[Alert], reason: str) -> Notice:
    alerts = sorted(alerts, key=urgency)
    lines = [f"{_gist(alert)}: raised {_began(alert)}." for alert in alerts]
    lines.append(f"{reason} by {local(context.clock_s)}. This does not mean that the water has recovered.")
    return _notice(context, f"No longer checked: {_gist(alerts[0])}", lines, "default", alerts)


def caught_up(context: Context, over: Sequence[EndedAlert], standing: Sequence[Alert]) -> Notice:
    lines, alerts = _spells(over)
    headline = f"Missed, and now ended: {_gist(alerts[0])}"
    lines.insert(0, "This happened while the buoy could not be heard.")
    if standing:
        now = min(standing, key=urgency).message
        headline = f"Missed earlier: {_gist(alerts[0])}"
        lines.insert(0, f"Still raised now: {now}.")
    return _notice(context, headline, lines, "high", alerts)._replace(subjects=())


def visit(context: Context, under_way: bool) -> Notice:
    subjects = (f"{context.buoy}/service",)
    if not under_way:
        text = f"Alerts can be raised again since {local(context.clock_s)}."
        return Notice(f"{context.buoy}: service visit ended", "\n".join([text, *_caveat(context)]), "default", subjects)
    text = f"From {local(context.clock_s)}, readings are flagged and no alert is raised until the visit ends."
    return Notice(f"{context.buoy}: service visit started", "\n".join([text, *_caveat(context)]), "high", subjects)


def name_clash(buoy: str, now_s: float) -> Notice:
    text = (
        f"Two buoys are reporting as {buoy} at {local(now_s)}. Their readings are mixed, and the alerts of both "
        "still reach you. Give one of them another `buoy` name."
    )
    return Notice(f"{buoy}: two buoys have this name", text, "high")


def _listing(buoys: Sequence[str]) -> str:
    more = f" and {len(buoys) - _MAX_NAMES} more" if len(buoys) > _MAX_NAMES else ""
    return ", ".join(buoys[:_MAX_NAMES]) + more


def silent(buoys: Sequence[str], since_s: float) -> Notice:
    subjects = tuple(f"{buoy}/silent" for buoy in buoys)
    if len(buoys) == 1:
        text = f"Nothing heard from {buoys[0]} since {local(since_s)}. Its alerts cannot reach you."
        return Notice(f"{buoys[0]}: buoy silent", text, "urgent", subjects)
    text = f"Nothing heard since {local(since_s)} from {_listing(buoys)}. Check that buoys can reach the broker."
    return Notice(f"{len(buoys)} buoys silent", text, "urgent", subjects)


def heard_again(buoys: Sequence[str], heard_s: float) -> Notice:
    title = f"{buoys[0]}: buoy silent ended" if len(buoys) == 1 else f"{len(buoys)} buoys heard again"
    text = f"Heard again by {local(heard_s)}: {_listing(buoys)}."
    return Notice(title, text, "default", tuple(f"{buoy}/silent" for buoy in buoys))


def broker_lost(since_s: float, cause: str) -> Notice:
    text = f"Since {local(since_s)}, no alert from any buoy can reach you. The cause: {cause}."
    return Notice("reefcast: the broker cannot be reached", text, "urgent", ("broker",))


def broker_back(now_s: float) -> Notice:
    text = f"Alerts can reach you again since {local(now_s)}."
    return Notice("reefcast: the broker is back", text, "default", ("broker",))


def disk_failed(now_s: float, cause: str) -> Notice:
    text = f"Since {local(now_s)}, {cause}. Alerts still reach you, and the broker holds the readings meanwhile."
    return Notice("reefcast: the shore's disk is full or failing", text, "high", ("disk",))


def disk_back(now_s: float) -> Notice:
    text = f"Readings are being saved again since {local(now_s)}."
    return Notice("reefcast: the shore's disk works again", text, "default", ("disk",))
