"""Telling of what already stands to whoever it has come to concern since, by a change of the configuration."""

from collections.abc import Collection, Iterable, Mapping

from reefcast.core.alert import Alert, Severity
from reefcast_shore.buoy import Buoy, is_measured_alarm
from reefcast_shore.notices import fleet_words, words
from reefcast_shore.notices.announcer import with_reading
from reefcast_shore.notices.chases import begin_chase, chased_for
from reefcast_shore.notices.notice import subject_of
from reefcast_shore.notices.post import WEBHOOK, Handover, Post, Route
from reefcast_shore.notices.told import Told
from reefcast_shore.notices.words import Context
from reefcast_shore.settings import Person

_SILENCE = "silence"  # beside the keys of raisings


def troubles(told: Told) -> dict[str, Severity]:
    """What stands, by its key in `Told.audience`."""
    found = {key: alert.severity for key, alert in told.standing.items()}
    return found | {_SILENCE: "alarm"} if told.silent else found


def _concerns(person: Person, buoy: str, severity: Severity) -> bool:
    return person.looks_after(buoy) and severity in person.severities


def note_audience(buoy: str, told: Told, before: Collection[str], post: Post) -> None:
    """Call it once news has been told. `before` is the `troubles` that there were."""
    now = troubles(told)
    told.audience = {key: routes for key, routes in told.audience.items() if key in now}
    for key in now.keys() - before:
        told.audience[key] = [route.key for route in post.routes if _concerns(route.person, buoy, now[key])]


def note_handover(buoy: str, told: Told, handover: Handover) -> None:
    """A mended URL is not told again of what it finds in its queue."""
    subjects = {key: subject_of(buoy, alert.name) for key, alert in told.standing.items()}
    subjects[_SILENCE] = subject_of(buoy, "silent")
    for key, audience in told.audience.items():
        if handover.old_key in audience and subjects.get(key) in handover.raisings:
            audience.append(handover.new_key)


def _joins(post: Post, route: Route, told: Told, key: str) -> bool:
    """Whether it is news by this route, which from now on counts as told."""
    if key not in told.audience:  # release 0.1 kept none, and told only the webhook
        told.audience[key] = [each.key for each in post.routes_to(WEBHOOK)]
    if route.key in told.audience[key]:
        return False
    told.audience[key].append(route.key)
    return True


def tell_of_silence(post: Post, buoys: Iterable[Buoy], told: Mapping[str, Told]) -> None:
    heard_s = {buoy.name: buoy.heard_s or buoy.first_seen_s for buoy in buoys if told[buoy.name].silent}
    for route in post.routes:
        own = [name for name in heard_s if _concerns(route.person, name, "alarm")]
        if new := [name for name in own if _joins(post, route, told[name], _SILENCE)]:
            post.send_by(route, fleet_words.silent(heard_s, new, route.person.style), new[0] if len(new) == 1 else None)


def _own_alerts(person: Person, buoy: str, told: Told) -> dict[str, Alert]:
    """With the alarms that were passed on to this person."""
    chased = chased_for(person, told)
    return {
        key: alert
        for key, alert in told.standing.items()
        if _concerns(person, buoy, alert.severity) or alert.name in chased
    }


def tell_of_alerts(post: Post, buoy: Buoy, told: Told, now_s: float) -> None:
    context = Context.of(buoy, now_s)
    for route in post.routes:
        alerts = [
            with_reading(buoy, alert, context)
            for key, alert in _own_alerts(route.person, buoy.name, told).items()
            if _joins(post, route, told, key)
        ]
        if alerts:
            notice = words.raised(context, alerts, route.person.style, "Standing: ", _answered(alerts, told))
            post.send_by(route, notice, buoy.name)
    alarm_names = [alert.name for alert in told.standing.values() if is_measured_alarm(alert)]
    for recipient in post.recipients.values():
        if _concerns(recipient, buoy.name, "alarm"):  # who may have asked for repeats only now
            begin_chase(recipient, alarm_names, told, now_s)


def _answered(alerts: Collection[Alert], told: Told) -> str:
    """Nothing while any alarm among them is unanswered, so that nobody stands down too soon."""
    answers = [told.acknowledged.get(alert.name) for alert in alerts if alert.severity == "alarm"]
    if not answers or None in answers:
        return ""
    return f"Acknowledged by {', '.join(sorted({answer.by for answer in answers if answer}))}."
