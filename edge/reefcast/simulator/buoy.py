"""A virtual buoy: an SDI-12 sonde that replays a record, and the configuration that reads it."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from reefcast.config import Alerts, Config
from reefcast.core.series import ReadingSeries
from reefcast.forecast.astronomy import Position
from reefcast.mqtt_settings import Mqtt
from reefcast.quality.layout import with_derived
from reefcast.sensors.sdi12 import Sdi12
from reefcast.sensors.settings import Channel
from reefcast.simulator.instruments import ReadValues, Sdi12Sensor
from reefcast.simulator.terminal import VirtualPort


def replayed(series: ReadingSeries, period_s: float, utc_s: Callable[[], float]) -> ReadValues:
    """Each channel's value nearest the time, within half a period. A tie goes to the earlier."""

    def read_values() -> dict[str, float]:
        slot_s = round(utc_s() / period_s) * period_s
        first = np.searchsorted(series.times_s, slot_s - period_s / 2)
        end = np.searchsorted(series.times_s, slot_s + period_s / 2, side="right")
        nearest_last = sorted(range(first, end), key=lambda row: abs(series.times_s[row] - slot_s))[::-1]
        found = ((name, float(values[row])) for row in nearest_last for name, values in series.values.items())
        return {name: value for name, value in found if not np.isnan(value)}

    return read_values


def virtual_buoy(
    folder: Path, channels: Collection[str], read_values: ReadValues, mqtt: Mqtt, position: Position | None
) -> tuple[Config, VirtualPort]:
    columns: list[str | Channel] = list(channels)
    sonde = Sdi12(port=str(folder / "sonde"), columns=columns, fixed_to_bed=True, settle_s=0)
    rules_off = []
    if "do_mgl" not in with_derived(channels):  # the configuration would be refused, since they could never fire
        rules_off = [rule.name for rule in Alerts().rules() if rule.when[0].variable == "do_mgl"]
    config = Config(
        buoy="demo",
        position=position,
        state=str(folder / "state"),
        sample_faster_in_low_oxygen=False,  # a record has nothing between its readings
        mqtt=mqtt,
        alerts=Alerts(off=rules_off),
        instrument=[sonde],
    )
    return config, VirtualPort(Path(sonde.port), Sdi12Sensor(sonde, read_values))
