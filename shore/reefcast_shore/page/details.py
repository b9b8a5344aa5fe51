"""The technician's details of one buoy, as labelled rows."""

from collections.abc import Iterator, Mapping

from reefcast.core.flags import FAIL, MISSING, SUSPECT, words_of
from reefcast.core.times import duration
from reefcast.messages import Health
from reefcast_shore.buoy import Buoy
from reefcast_shore.page.shore import Shore
from reefcast_shore.style import Style

Rows = Iterator[tuple[str, str | None]]
_FLAGS = {SUSPECT: "suspect", FAIL: "failed", MISSING: "missing"}
_CLOCKS = {"ntp": "set from the network", "gps": "set from GPS", "rtc": "battery-backed", "untrusted": "not set"}
_ORIGINS = {"local": "the buoy's own file", "sent": "sent from the shore", "trial": "sent from the shore, on trial"}


def _spaced(code: str) -> str:
    return code.replace("_", " ")


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {_spaced(what)}" for what, count in counts.items())


def _sensors(shore: Shore, buoy: Buoy, health: Health, style: Style) -> Rows:
    for name in filter(shore.may_show, health.sensors):
        notes: list[str | None] = ["no reading"]
        label = style.quantity(name).label
        if latest := buoy.latest.get(name):
            value = latest.value
            if value.value is not None:
                notes = [style.quantity(name, value.unit).brief(value.value, limits=[0])]
            notes += [_FLAGS.get(value.flag), "derived" if value.derived else None]
            notes += map(_spaced, words_of(value.reasons) if value.flag >= SUSPECT else ())
            age_s = None if latest.taken_s is None else shore.desk.now_s() - latest.taken_s
            notes.append("age unknown" if age_s is None else f"read {duration(age_s)} ago")
        yield label, " · ".join(filter(None, [*notes, health.sensors[name].error]))


def _model(health: Health) -> str:
    model = health.installed_model or health.model or ""
    if health.model and health.model != model:
        model += f"; the last forecast was by {health.model}"
    return "; ".join([model, *health.model_warnings])


def _skill(health: Health, style: Style) -> str:
    return "; ".join(
        f"{style.quantity(name).label} {abs(1 - ratio):.0%} {'better' if ratio <= 1 else 'worse'}"
        for name, ratio in health.skill.items()
    )


def _equipment(shore: Shore, buoy: Buoy, health: Health, style: Style) -> Rows:
    yield "As of", style.time(health.time)
    yield "Connection", buoy.status
    yield "Clock", _CLOCKS[health.clock]
    if position := shore.has_login and shore.config.positions.get(buoy.name):
        yield "Position", "{:.5f}, {:.5f}".format(*position)
    yield "Model", _model(health)
    yield "Forecasts, against repeating the recent past", _skill(health, style)
    if setup := health.configuration:
        yield "Configuration", "; ".join(filter(None, [f"{_ORIGINS[setup.source]} ({setup.sha256})", setup.note]))
    yield "Commands refused", _counts(health.refused_commands)
    yield "Dropped", _counts(health.losses())
    yield "Waiting on the buoy", f"{health.backlog} messages"
    yield "Uplink", health.uplink_error
    yield "Disk", health.store_error or f"{health.disk_free_mb} MB free"
    yield "Serviced", None if health.days_since_service is None else f"{health.days_since_service:.0f} days ago"
    for chore, details in shore.desk.chores.get(buoy.name, {}).items():
        yield chore.capitalize(), details
    yield "Advice", " ".join(alert.message + "." for alert in buoy.alerts() if alert.name.startswith("unread:"))


def details_of(shore: Shore, buoy: Buoy, style: Style) -> dict[str, list[tuple[str, str]]]:
    """By heading."""
    if buoy.health is None:
        return {}
    tables = {"Sensors": _sensors(shore, buoy, buoy.health, style), "Buoy": _equipment(shore, buoy, buoy.health, style)}
    return {heading: [(label, text) for label, text in rows if text] for heading, rows in tables.items()}
