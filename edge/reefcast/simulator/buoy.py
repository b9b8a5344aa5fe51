"""A virtual buoy: an SDI-12 sonde that replays a record, and the configuration that reads it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from reefcast.config import Config, Mqtt
from reefcast.sensors.settings import Channel, Sdi12
from reefcast.simulator.instruments import Sdi12Sensor, Water
from reefcast.simulator.terminal import VirtualPort
from reefcast.variables import DO_MGL, DO_PERCENT, HOUR_S, VARIABLES, Array, Position, present


def replayed(hours: Array, values: Array, utc_s: Callable[[], float]) -> Water:
    def water() -> dict[str, float]:
        row = min(int(np.searchsorted(hours, hour := round(utc_s() / HOUR_S))), len(hours) - 1)
        return {name: x for name, x in zip(VARIABLES, values[row].tolist()) if hours[row] == hour and not np.isnan(x)}

    return water


def virtual_buoy(
    folder: Path, values: Array, water: Water, mqtt: Mqtt, position: Position | None
) -> tuple[Config, VirtualPort]:
    slots = set(present(values))
    if slots & {
        DO_MGL,
        DO_PERCENT,
    }:  # listed, so that the buoy does not derive one and forecast more than the record has
        slots |= {DO_MGL, DO_PERCENT}
    columns: list[str | Channel] = [VARIABLES[slot] for slot in sorted(slots)]
    sonde = Sdi12(port=str(folder / "sonde"), columns=columns, fixed_to_bed=True, settle_s=0)
    config = Config(
        buoy="demo",
        position=position,
        state=str(folder / "state"),
        sample_faster_in_low_oxygen=False,  # an hourly record has nothing between its hours
        mqtt=mqtt,
        instrument=[sonde],
    )
    return config, VirtualPort(Path(sonde.port), Sdi12Sensor(sonde, water))
