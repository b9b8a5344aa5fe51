"""The words of each notice about a buoy's alerts. It may be read at 3 a.m., and long after it was written."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from reefcast.core.alert import Alert, EndedAlert, Evidence, Risk
from reefcast.core.times import duration
from reefcast.messages import Threshold
from reefcast_shore.buoy import SILENT_AFTER_S, UNKNOWN_TIME, Buoy, urgency
from reefcast_shore.notices.notice import Notice, Priority, subject_of
from reefcast_shore.style import Style, aged


class Context(NamedTuple):
    """Of the report that a notice tells of."""

    buoy: str
    clock_s: float
    trusted: bool
    now_s: float
    conditions_of: Callable[[str], list[Threshold]]

    @classmethod
    def of(cls, buoy: Buoy, now_s: float) -> "Context":
        for source in reversed(buoy.sources.values()):
            return cls(buoy.name, source.clock_s, source.trusted, now_s, buoy.conditions_of)
        health = buoy.health
        clock_s = health.time.timestamp() if health else now_s
        return cls(buoy.name, clock_s, bool(health and health.time_trusted), now_s, buoy.conditions_of)


def _message(context: Context, alert: Alert, style: Style) -> str:
    if alert.basis == "sensor" and alert.since != UNKNOWN_TIME:
        return aged(alert.message, context.clock_s - alert.since.timestamp() - alert.since_error_s)
    return style.message(alert.message, context.conditions_of(alert.name))


def _gist(context: Context, alert: Alert, style: Style) -> str:
    """Without the advice that may follow."""
    message = _message(context, alert, style)
    return message.partition(". ")[0] if alert.basis == "sensor" else message


def _amount(context: Context, alert: Alert, evidence: Evidence, style: Style) -> str:
    limits = [each.value for each in context.conditions_of(alert.name)]
    return style.quantity(evidence.channel, evidence.unit).brief(evidence.value, limits)


def _amount_at(context: Context, alert: Alert, evidence: Evidence, style: Style) -> str:
    return f"{_amount(context, alert, evidence, style)} at {style.time(evidence.time)}"


def _began(alert: Alert, style: Style) -> str:
    return style.time(alert.since.timestamp() + alert.since_error_s)


def _caveat(context: Context, style: Style) -> list[str]:
    if not context.trusted:
        return [f"The buoy's clock is not set, so its times may be wrong. Received {style.time(context.now_s)}."]
    age_s = context.now_s - context.clock_s
    if age_s > SILENT_AFTER_S:
        return [f"By the buoy's clock this is {duration(age_s)} old. Received {style.time(context.now_s)}."]
    return []


def _notice(
    context: Context, headline: str, lines: list[str], priority: Priority, alerts: Sequence[Alert], style: Style
) -> Notice:
    names = list(dict.fromkeys(alert.name for alert in alerts))
    text = "\n".join([*lines, *_caveat(context, style), f"Buoy {context.buoy}; {', '.join(names)}."])
    return Notice(
        f"{context.buoy}: {headline}", text, priority, tuple(subject_of(context.buoy, name) for name in names)
    )


def _raised_line(context: Context, alert: Alert, style: Style) -> str:
    line = _message(context, alert, style)
    if alert.reading:
        line += f": {_amount_at(context, alert, alert.reading, style)}."
        if alert.worst and alert.worst.value != alert.reading.value:
            line += f" Worst {_amount_at(context, alert, alert.worst, style)}."
    else:
        line += f". Reported {style.time(context.clock_s) if alert.since == UNKNOWN_TIME else _began(alert, style)}."
    if alert.unconfirmed:
        line += " Unconfirmed: a second sample could not settle it, so it may be a sensor fault."
    return line


def raised(context: Context, alerts: Sequence[Alert], style: Style, prefix: str = "", reason: str = "") -> Notice:
    """One notice for all that one report raised, under the title of the worst. `reason` says why it comes again."""
    alerts = sorted(alerts, key=urgency)
    lines = [_raised_line(context, alert, style) for alert in alerts]
    if reason:
        lines.append(reason)
    worst = alerts[0]
    headline = prefix + _message(context, worst, style)
    if worst.reading and worst.basis == "observed":
        headline += f", at {_amount(context, worst, worst.reading, style)}"
    if worst.unconfirmed:
        headline += " (unconfirmed)"
    return _notice(context, headline, lines, "urgent" if worst.severity == "alarm" else "high", alerts, style)


def acknowledged(context: Context, alerts: Sequence[Alert], by: str, style: Style) -> Notice:
    gist = _gist(context, min(alerts, key=urgency), style)
    text = f"Acknowledged by {by} at {style.time(context.now_s)}. The alarm still stands, and will not be repeated."
    subjects = tuple(subject_of(context.buoy, alert.name) for alert in alerts)  # so that a relapse cancels it
    return Notice(f"{context.buoy}: Acknowledged: {gist}", text, "default", subjects)


def _worst_foreseen(risk: Risk, limits: Sequence[float], style: Style) -> str:
    """To the same decimals as the page."""
    quantity = style.quantity(risk.variable)
    text = f"likely to reach {quantity.fixed(risk.worst, limits)}"
    if risk.worst_case is None:
        return text
    return f"{text}, with a 1 in 20 chance of {quantity.fixed(risk.worst_case, limits)} or worse"


def foreseen(context: Context, alerts: Sequence[Alert], style: Style) -> Notice:
    alerts = sorted(alerts, key=urgency)
    lines = []
    for alert in alerts:
        line = f"{_message(context, alert, style)}."
        if risk := alert.risk:
            expected = f", expected {style.time(risk.expected_at)}" if risk.expected_at else ""
            limits = [each.value for each in context.conditions_of(alert.name)]
            line += f" {risk.probability:.0%} chance within 24 hours{expected};"
            line += f" {_worst_foreseen(risk, limits, style)}."
        lines.append(line)
    lines.append(f"Forecast made {style.time(context.clock_s)}.")
    return _notice(context, _message(context, alerts[0], style), lines, "high", alerts, style)


def _spell(context: Context, raisings: Sequence[EndedAlert], style: Style) -> str:
    """For the raisings of one alert, in order."""
    first = raisings[0].alert
    gist = _gist(context._replace(clock_s=raisings[0].until.timestamp()), first, style)
    times = f" {len(raisings)} times" if len(raisings) > 1 else ""
    start = "from" if first.basis == "observed" else "raised"
    line = f"{gist}:{times} {start} {_began(first, style)}, over by {style.time(raisings[-1].until)}."
    if worst := _worst_of(raisings):
        line += f" Worst {_amount_at(context, first, worst, style)}."
    if all(each.alert.unconfirmed for each in raisings):
        line += " It was never confirmed."
    return line


def _spells(context: Context, over: Sequence[EndedAlert], style: Style) -> tuple[str, list[str], list[Alert]]:
    """The gist of the worst, a line for each alert, and the alerts."""
    ordered = sorted(over, key=lambda each: (urgency(each.alert), each.alert.since))
    lines = [_spell(context, list(group), style) for _, group in groupby(ordered, key=lambda each: each.alert.name)]
    gist = _gist(context._replace(clock_s=ordered[0].until.timestamp()), ordered[0].alert, style)
    return gist, lines, [each.alert for each in ordered]


def _worst_of(raisings: Sequence[EndedAlert]) -> Evidence | None:
    """An alert's last reading is the one that ended it, and so shows which way is worse."""
    worsts = [each.alert.worst for each in raisings if each.alert.worst]
    recovered = next((each.alert.reading.value for each in raisings if each.alert.reading), 0.0)
    return max(worsts, key=lambda worst: abs(worst.value - recovered), default=None)


def ended(context: Context, over: Sequence[EndedAlert], style: Style) -> Notice:
    gist, lines, alerts = _spells(context, over, style)
    if (reading := alerts[0].reading) and alerts[0].basis == "observed":
        lines.append(f"It read {_amount_at(context, alerts[0], reading, style)}.")
    return _notice(context, f"Ended: {gist}", lines, "default", alerts, style)


def withdrawn(context: Context, alerts: Sequence[Alert], reason: str, style: Style) -> Notice:
    alerts = sorted(alerts, key=urgency)
    lines = [f"{_gist(context, alert, style)}: raised {_began(alert, style)}." for alert in alerts]
    lines.append(f"{reason} by {style.time(context.clock_s)}. This does not mean that the water has recovered.")
    return _notice(context, f"No longer checked: {_gist(context, alerts[0], style)}", lines, "default", alerts, style)


def caught_up(context: Context, over: Sequence[EndedAlert], standing: Sequence[Alert], style: Style) -> Notice:
    gist, lines, alerts = _spells(context, over, style)
    headline = f"Missed, and now ended: {gist}"
    lines.insert(0, "This happened while the buoy could not be heard.")
    if standing:
        headline = f"Missed earlier: {gist}"
        lines.insert(0, f"Still raised now: {_message(context, min(standing, key=urgency), style)}.")
    return _notice(context, headline, lines, "high", alerts, style)._replace(subjects=())


def visit(context: Context, under_way: bool, style: Style) -> Notice:
    subjects = (subject_of(context.buoy, "service"),)
    caveat = _caveat(context, style)
    if not under_way:
        text = f"Alerts can be raised again since {style.time(context.clock_s)}."
        return Notice(f"{context.buoy}: service visit ended", "\n".join([text, *caveat]), "default", subjects)
    text = f"From {style.time(context.clock_s)}, readings are flagged and no alert is raised until the visit ends."
    return Notice(f"{context.buoy}: service visit started", "\n".join([text, *caveat]), "high", subjects)
