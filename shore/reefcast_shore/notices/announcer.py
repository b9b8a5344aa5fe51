"""Deciding what to tell about one buoy's alerts. No I/O."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from reefcast.core.alert import Alert, EndedAlert, Evidence
from reefcast.core.times import DAY_S, HOUR_S, moment
from reefcast.messages import Health, Observation
from reefcast_shore.buoy import UNKNOWN_TIME, Buoy, Report, is_measured_alarm, key_of
from reefcast_shore.notices import fleet_words, words
from reefcast_shore.notices.notice import News, Notice
from reefcast_shore.notices.told import Told
from reefcast_shore.notices.words import Context
from reefcast_shore.style import Style

ObservationsBetween = Callable[[float, float], Iterator[Observation]]
_MAX_REMEMBERED = 100  # raisings; a buoy repeats only its last 8
_MAX_UNTOLD = 1000
_NEXT_NIGHT_S = 15 * HOUR_S  # longer than a tide, and shorter than from a late dawn to the next midnight


def visit_in(health: Health) -> str | None:
    """A buoy of release 0.1 gives its visits no id."""
    return (health.visit or "unnamed") if health.in_service else None


def note(told: Told, report: Report) -> None:
    """Any report, however late, may be the only word of an alert."""
    if report.ended is not None:
        found = report.ended
    else:  # release 0.1 reports hourly, and says only what stands
        next_report = report.time + timedelta(hours=1)
        found = [EndedAlert(alert, next_report) for alert in report.active if alert.basis != "forecast"]
    for each in found:
        key = key_of(each.alert)
        if key not in told.over and len(told.untold) < _MAX_UNTOLD:
            told.untold[key] = max(each, told.untold.get(key, each), key=lambda ended: ended.until)


def news(buoy: Buoy, told: Told, observations: ObservationsBetween, now_s: float) -> list[News]:
    """What has been raised, confirmed, ended or foreseen since the last call."""
    context = Context.of(buoy, now_s)
    alerts = buoy.alerts()
    standing = {key_of(alert): alert for alert in alerts if alert.basis != "forecast"}
    names = {alert.name for alert in standing.values()}
    # One that was known only by its name is not news when its details arrive.
    by_name_only = {alert.name for alert in told.standing.values() if alert.since == UNKNOWN_TIME} & names
    gone = {key: a for key, a in told.standing.items() if key not in standing and a.name not in by_name_only}
    new = [a for key, a in standing.items() if key not in told.standing and a.name not in by_name_only]
    confirmed = [a for key, a in standing.items() if told.standing.get(key, a).unconfirmed and not a.unconfirmed]

    found = list(_endings(buoy, told, gone, observations, context))
    if new:
        raised = partial(words.raised, context, [with_reading(buoy, alert, context) for alert in new])
        found.append(_about(buoy, new, raised)._replace(raises=_alarm_names(new)))
    if confirmed:
        found.append(_about(buoy, confirmed, partial(words.raised, context, confirmed, prefix="Confirmed: ")))
    if warnings := [alert for alert in alerts if alert.basis == "forecast" and _is_new_night(told, alert, names)]:
        told.foreseen_s |= {alert.name: _expected_s(alert) for alert in warnings}
        found.append(News(["watch"], partial(words.foreseen, context, warnings), buoy.name))
    if buoy.clash and not told.clash:
        found.append(News(["upkeep"], partial(fleet_words.name_clash, buoy.name, now_s), buoy.name))
    found += visit_news(buoy, told, now_s)

    told.clash = buoy.clash
    told.standing = standing
    told.since_s = _starts_s(buoy, told, context)
    told.series = {key_of(alert): series for series, source in buoy.sources.items() for alert in source.active}
    _remember_as_over(told, list(gone))
    return found


def visit_news(buoy: Buoy, told: Told, now_s: float) -> list[News]:
    """That a service visit has begun or ended since the last call."""
    if buoy.health is None or visit_in(buoy.health) == told.visit:
        return []
    told.visit = visit_in(buoy.health)
    in_words = partial(words.visit, Context.of(buoy, now_s), told.visit is not None)
    return [News(["watch", "upkeep"], in_words, buoy.name)]


def catch_up(buoy: Buoy, told: Told, observations: ObservationsBetween, now_s: float) -> list[News]:
    """What began and ended while the buoy could not be heard. Call it once its backlog is in."""
    missed = {key: each for key, each in told.untold.items() if key not in told.standing}
    _remember_as_over(told, list(missed))
    over = [_with_worst(buoy, each, observations) for each in missed.values()]
    caught_up = partial(words.caught_up, Context.of(buoy, now_s), over, list(told.standing.values()))
    return [_about(buoy, [each.alert for each in over], caught_up)] if over else []


def _starts_s(buoy: Buoy, told: Told, context: Context) -> dict[str, float]:
    error_s = buoy.error_of_clock_s(context.trusted)
    starts_s = {}
    for key, alert in told.standing.items():
        if key in told.since_s and not alert.since_error_s:
            starts_s[key] = told.since_s[key]
        elif error_s is not None and alert.since != UNKNOWN_TIME:
            starts_s[key] = min(alert.since.timestamp() + alert.since_error_s + error_s, context.now_s)
    return starts_s


def _about(buoy: Buoy, alerts: Sequence[Alert], in_words: Callable[[Style], Notice]) -> News:
    return News({alert.severity for alert in alerts}, in_words, buoy.name)


def _ending(buoy: Buoy, alerts: Sequence[Alert], in_words: Callable[[Style], Notice]) -> News:
    return _about(buoy, alerts, in_words)._replace(closes=_alarm_names(alerts))


def _alarm_names(alerts: Sequence[Alert]) -> list[str]:
    return [alert.name for alert in alerts if is_measured_alarm(alert)]


def _remember_as_over(told: Told, keys: list[str]) -> None:
    told.over = [*told.over, *keys][-_MAX_REMEMBERED:]
    for key in keys:
        told.untold.pop(key, None)


def _endings(
    buoy: Buoy, told: Told, gone: dict[str, Alert], observations: ObservationsBetween, context: Context
) -> Iterator[News]:
    recovered = []
    removed = []
    forgotten = []
    for key, alert in gone.items():
        ended = told.untold.get(key) or EndedAlert(replace(alert, reading=None), moment(context.clock_s))
        if key in told.series and told.series[key] not in buoy.sources:
            forgotten.append(alert)
        elif ended.withdrawn:
            removed.append(alert)
        else:
            recovered.append(_with_worst(buoy, ended, observations))
    if recovered:
        yield _ending(buoy, [each.alert for each in recovered], partial(words.ended, context, recovered))
    if removed:
        reason = "Its sensor or rule left the buoy's configuration"
        yield _ending(buoy, removed, partial(words.withdrawn, context, removed, reason))
    standing_names = {alert.name for alert in buoy.alerts()}
    if forgotten := [alert for alert in forgotten if alert.name not in standing_names]:
        reason = "The database that raised it was replaced or fell silent"
        yield _ending(buoy, forgotten, partial(words.withdrawn, context, forgotten, reason))


def _expected_s(warning: Alert) -> float:
    return ((warning.risk and warning.risk.expected_at) or warning.since).timestamp()


def _is_new_night(told: Told, warning: Alert, standing_names: set[str]) -> bool:
    if warning.name not in told.foreseen_s:
        return True
    # While the water is already low, the hour foreseen is always the next one, and creeps on.
    under_way = warning.name.removesuffix(":forecast") in standing_names
    apart_s = abs(_expected_s(warning) - told.foreseen_s[warning.name])
    return apart_s >= (DAY_S if under_way else _NEXT_NIGHT_S)


def _threshold(buoy: Buoy, alert: Alert) -> tuple[str, float] | None:
    return next(((each.variable, each.value) for each in buoy.thresholds() if each.rule == alert.name), None)


def with_reading(buoy: Buoy, alert: Alert, context: Context) -> Alert:
    """Release 0.1 sends no values with an alert, so they come from its observations."""
    threshold = _threshold(buoy, alert)
    latest = buoy.latest.get(threshold[0]) if threshold else None
    if alert.reading or threshold is None or latest is None or latest.value.value is None:
        return alert
    if abs(latest.place.clock_s - context.clock_s) >= HOUR_S:
        return alert
    reading = Evidence(threshold[0], latest.value.value, latest.value.unit, moment(latest.place.clock_s))
    return replace(alert, reading=reading)


def _with_worst(buoy: Buoy, ended: EndedAlert, observations: ObservationsBetween) -> EndedAlert:
    """Likewise. The value that raised the alert shows which side of the threshold is the bad one."""
    threshold = _threshold(buoy, ended.alert)
    if ended.alert.worst or threshold is None:
        return ended
    channel, limit = threshold
    since_s = ended.alert.since.timestamp()
    seen = [
        Evidence(channel, value.good, value.unit, observation.time)
        for observation in observations(since_s - HOUR_S / 2, ended.until.timestamp())
        if (value := observation.received_values().get(channel)) and value.good is not None
    ]
    if not seen:
        return ended
    first = min(seen, key=lambda evidence: abs(evidence.time.timestamp() - since_s))
    worst = (min if first.value < limit else max)(seen, key=lambda evidence: evidence.value)
    return replace(ended, alert=replace(ended.alert, worst=worst, reading=seen[-1]))
