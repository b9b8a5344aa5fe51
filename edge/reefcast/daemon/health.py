"""The health message."""

import shutil

from reefcast.config import Config
from reefcast.daemon.clock import Source
from reefcast.daemon.host import describe_system
from reefcast.daemon.outlook import Outlook
from reefcast.messages import Health, Sensor
from reefcast.quality.ring import Ring
from reefcast.reading import Stamp
from reefcast.store.store import Store
from reefcast.times import moment
from reefcast.variables import HOUR_S


def sensors_of(config: Config, ring: Ring, errors: dict[str, str | None], now: Stamp) -> dict[str, Sensor]:
    problems = {c.name: errors.get(each.name) for each in config.instrument for c in each.channels}
    problems |= {each.name: errors.get(each.name) for each in config.instrument if not each.channels}
    sensors = {}
    for name in [*problems, *(name for name, value in ring.latest.items() if value.derived)]:
        age_s = round(now.utc_s - ring.last_good[name][0]) if name in ring.last_good else None
        sensors[name] = Sensor(ring.latest.get(name), age_s, problems.get(name))
    return sensors


def health_of(
    config: Config,
    now: Stamp,
    clock: Source,
    sensors: dict[str, Sensor],
    outlook: Outlook,
    store: Store,
    uplink_error: str | None,
    in_service: bool,
    run: str,
) -> Health:
    memory, battery = outlook.memory, sensors.get("battery")
    serviced_s = memory.serviced_s if now.trusted else None
    return Health(
        buoy=config.buoy,
        time=moment(now.utc_s),
        time_trusted=now.trusted,
        clock=clock,
        sensors=sensors,
        battery_v=battery.latest.good if battery and battery.latest else None,
        alerts=list(memory.alerts.active),
        model=memory.model,
        model_warnings=memory.warnings,
        skill=outlook.tracker.skill(),
        outlook=memory.ranges,
        coral=outlook.heat_stress(int(now.utc_s // HOUR_S)) if now.trusted else None,
        backlog=store.backlog(),
        drops=dict(store.drops),
        uplink_error=uplink_error,
        store_error=store.database.error,
        disk_free_mb=shutil.disk_usage(config.state_folder).free >> 20,
        in_service=in_service,
        days_since_service=serviced_s and round((now.utc_s - serviced_s) / 86400, 1),
        system=describe_system(),
        active=list(memory.alerts.active.values()),
        series=memory.alerts.series,
        sequence=memory.alerts.sequence,
        run=run,
    )
