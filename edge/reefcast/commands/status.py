"""`reefcast status`."""

from argparse import Namespace
from collections.abc import Iterator

from reefcast.config import load_config
from reefcast.daemon.clock import Clock
from reefcast.daemon.host import daemon_running
from reefcast.errors import UserError
from reefcast.messages import Health
from reefcast.reading import Stamp
from reefcast.store import queries
from reefcast.variables import HOUR_S


def describe(health: Health) -> Iterator[tuple[str, str]]:
    yield "as of", f"{health.time:%Y-%m-%d %H:%M} UTC (clock: {health.clock})"
    for name, sensor in health.sensors.items():
        latest = sensor.latest
        value = (
            f"{latest.value:g} {latest.unit}, flag {latest.flag}" if latest and latest.value is not None else "no value"
        )
        age = "none in 48 h" if sensor.good_age_s is None else f"{sensor.good_age_s // 60} min before"
        notes = [*(latest.reasons if latest else ()), *filter(None, [sensor.error])]
        yield name, "; ".join([value, f"last good: {age}", *notes])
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
    yield "uplink", health.uplink_error or "no error"
    yield "drops", ", ".join(f"{count} {kind}" for kind, count in health.drops.items()) or "none"
    days = "no visit logged" if health.days_since_service is None else f"{health.days_since_service} days ago"
    yield "service", "in progress" if health.in_service else days
    yield "disk", health.store_error or f"{health.disk_free_mb} MB free"
    yield "system", health.system


def main(arguments: Namespace) -> None:
    config, clock = load_config(arguments.config), Clock()
    with queries.beside_daemon(config.state_folder) as database:
        health, beat = queries.state(database, "health", Health), queries.state(database, "beat", Stamp)
        backlog = queries.backlog(database)
    running = daemon_running(config.state_folder)
    rows = [("daemon", "running" if running else "not running"), ("backlog", f"{backlog} messages")]
    for label, text in [*rows, *(describe(health) if health else [])]:
        print(f"{label:<21} {text}")
    progressing = beat and beat.boot == clock.boot and clock.monotonic_s() - beat.monotonic_s < 2 * HOUR_S
    if arguments.check and not (running and progressing):
        raise UserError("the daemon is not running, or has closed no hour lately; start or restart it")
