"""`reefcast status`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from reefcast.core.times import HOUR_S, duration
from reefcast.daemon.clock import Clock
from reefcast.downlink.configuration import in_force
from reefcast.errors import UserError
from reefcast.forecast.installed import installed_label
from reefcast.lock import daemon_running
from reefcast.messages import Health, Sensor
from reefcast.presence import is_present
from reefcast.store import queries
from reefcast.store.stored import StoredStamp


def age_of(saved: StoredStamp, clock: Clock, has_rtc: bool) -> float | None:
    """In seconds; None if it is from an earlier boot and no clock can say."""
    if saved.boot == clock.boot:
        return clock.monotonic_s() - saved.monotonic_s
    if saved.trusted and (has_rtc or clock.synchronised()) and clock.wall_s() >= saved.utc_s:
        return clock.wall_s() - saved.utc_s
    return None


def _ago(age_s: float | None) -> str:
    return "before the last reboot" if age_s is None else f"{duration(age_s)} ago"


def _sensor(sensor: Sensor, age_s: float | None) -> str:
    latest = sensor.latest
    value = f"{latest.value:g} {latest.unit}, flag {latest.flag}" if latest and latest.value is not None else "no value"
    if sensor.good_age_s is None:
        last_good = "none in 48 h"
    else:
        last_good = _ago(None if age_s is None else age_s + sensor.good_age_s)
    notes = [*(latest.reasons if latest else ()), *filter(None, [sensor.error])]
    return "; ".join([value, f"last good: {last_good}", *notes])


def _port_problem(port: str) -> str | None:
    try:
        return None if is_present(Path(port)) else f"unplugged: {port} does not exist"
    except OSError as error:
        return f"{port} cannot be checked by this user: {error.strerror}"


def describe(health: Health, age_s: float | None) -> Iterator[tuple[str, str]]:
    yield "as of", f"{health.time:%Y-%m-%d %H:%M} UTC, {_ago(age_s)} (clock: {health.clock})"
    for name, sensor in health.sensors.items():
        yield name, _sensor(sensor, age_s)
    yield "alerts", ", ".join(health.alerts) or "none active"
    yield (
        "model",
        "; ".join([health.model or "no forecast yet: it needs 12 hourly values", *health.model_warnings]),
    )
    yield (
        "error / naive",
        ", ".join(f"{name} {ratio}" for name, ratio in health.skill.items()) or "not scored yet",
    )
    if coral := health.coral:
        yield (
            "coral",
            f"{coral.level}, HotSpot {coral.hotspot}, {coral.dhw} °C-weeks from {coral.days} of 84 days. {coral.note}",
        )
    yield "drops", ", ".join(f"{count} {kind}" for kind, count in health.losses().items()) or "none"
    if health.takes_commands:
        yield (
            "commands refused",
            ", ".join(f"{count} {kind}" for kind, count in health.refused_commands.items()) or "none",
        )
    if health.configuration and health.configuration.note:
        yield "from the shore", health.configuration.note
    days = (
        "no visit with a trusted time" if health.days_since_service is None else f"{health.days_since_service} days ago"
    )
    yield "service", "in progress" if health.in_service else days
    yield "disk", health.store_error or f"{health.disk_free_mb} MB free"
    yield "system", health.system


def main(arguments: Namespace) -> None:
    setup = in_force(arguments.config)
    config = setup.config
    clock = Clock()
    with queries.open_read_only(config.state_folder) as database:
        health = queries.state(database, "health", Health)
        beat = queries.state(database, "beat", StoredStamp)
        uplink = queries.state(database, "uplink", str)
        backlog = queries.backlog(database)
    running = daemon_running(config.state_folder)
    age_s = age_of(beat, clock, config.rtc) if beat else None
    rows = [
        ("daemon", "running" if running else "not running"),
        ("configuration", setup.describe()),
        ("uplink", (uplink or "connecting") if running else "not connected"),
        ("backlog", f"{backlog} messages"),
    ]
    rows += [(each.name, problem) for each in config.instrument if (problem := _port_problem(each.port))]
    if running and health and health.configuration and not setup.sha256.startswith(health.configuration.sha256):
        trying = health.configuration.source == "trial"
        rows.insert(
            2, ("", "another is on trial" if trying else "it has changed; restart the daemon to put it in force")
        )
    rows.append(("installed model", installed_label(config.state_folder)))
    if health:
        rows += describe(health, age_s)
    for label, text in rows:
        print(f"{label:<21} {text}")
    progressing = beat and beat.boot == clock.boot and clock.monotonic_s() - beat.monotonic_s < 2 * HOUR_S
    if arguments.check and not (running and progressing):
        raise UserError("the daemon is not running, or has done nothing for two hours; start or restart it")
