"""A period's alerts, visits and silences: as marks for the time axis, and as a list."""

from collections import defaultdict

from msgspec import Struct

from reefcast_shore.archive.events import Event, silence
from reefcast_shore.buoy import Buoy, key_of
from reefcast_shore.page.alert_lines import in_plain_words
from reefcast_shore.page.shore import Shore, View
from reefcast_shore.style import Style

_MAX_LISTED = 100
_MARKS_ACROSS = 500  # those that are nearer together are drawn as one
_KINDS = {"service": "service", "silence": "silent", "forecast": "foreseen"}
_LISTED_FIRST = ("alarm", "service", "silent", "watch", "foreseen")


class Happening(Struct, omit_defaults=True):
    kind: str
    text: str
    since_s: int
    until_s: int | None  # None while it stands
    worst: str | None = None
    acknowledged_by: str | None = None


def _kind(event: Event) -> str:
    return _KINDS.get(event.basis, event.severity)


def _happening(shore: Shore, buoy: Buoy, event: Event, stands: bool, style: Style) -> Happening:
    lasted_s = event.until_s - event.since_s
    text = in_plain_words(buoy, event.name, event.message, event.basis == "sensor", lasted_s, style)
    until_s = None if stands else round(event.until_s)
    happening = Happening(_kind(event), text, round(event.since_s), until_s, acknowledged_by=event.acknowledged_by)
    if (worst := event.worst) and shore.may_show(worst.channel):
        limits = [each.value for each in buoy.conditions_of(event.name)]
        happening.worst = style.quantity(worst.channel, worst.unit).fixed(worst.value, limits)
    return happening


def happenings_view(
    shore: Shore, buoy: Buoy, happened: list[Event], period_s: tuple[float, float], style: Style
) -> View:
    now_s = shore.desk.now_s()
    kept_since_s = shore.desk.alerts_kept_since_s
    dated = [event for event in happened if event.dated]
    standing = {key_of(alert) for alert in buoy.alerts()}
    if buoy.heard_s and buoy.silent(now_s) and buoy.heard_s < period_s[1] and now_s > period_s[0]:
        dated.append(silence(buoy.heard_s, now_s))
        standing.add(dated[-1].key)
    marks: defaultdict[str, list[list[int]]] = defaultdict(list)
    for event in dated:
        spans = marks[_kind(event)]
        if spans and event.since_s - spans[-1][1] < (period_s[1] - period_s[0]) / _MARKS_ACROSS:
            spans[-1][1] = max(spans[-1][1], round(event.until_s))
        else:
            spans.append([round(event.since_s), round(event.until_s)])
    listed = sorted(dated, key=lambda event: (_LISTED_FIRST.index(_kind(event)), -event.since_s))[:_MAX_LISTED]
    return {
        "marks": marks,
        "happenings": [
            _happening(shore, buoy, event, event.key in standing, style)
            for event in sorted(listed, key=lambda event: -event.since_s)
        ],
        "kept_since_s": kept_since_s if kept_since_s and kept_since_s > period_s[0] else None,
        "unlisted": len(dated) - len(listed),
    }
