"""The instruments on one port, and the one policy for their failures."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from reefcast.errors import InstrumentError
from reefcast.sensors.aqua_troll import AquaTrollDriver
from reefcast.sensors.driver import Driver, Raw
from reefcast.sensors.exo import ExoModbusDriver, ExoSerialDriver
from reefcast.sensors.ezo import EzoDriver
from reefcast.sensors.line import LineDriver
from reefcast.sensors.modbus import ModbusDriver
from reefcast.sensors.nmea import NmeaDriver
from reefcast.sensors.port import Port, PortError
from reefcast.sensors.sdi12 import Sdi12Driver
from reefcast.sensors.settings import Serial

DRIVERS: dict[str, type[Driver[Any]]] = {
    "sdi12": Sdi12Driver,
    "exo": ExoSerialDriver,
    "exo_modbus": ExoModbusDriver,
    "aqua_troll": AquaTrollDriver,
    "modbus": ModbusDriver,
    "ezo": EzoDriver,
    "nmea": NmeaDriver,
    "line": LineDriver,
}


class Sample(NamedTuple):
    instrument: Serial
    values: dict[str, Raw]
    error: str | None = None
    gps_fix: tuple[float, float] | None = None


class Bus:
    """The port stays open and locked between samples. It closes at its first error, because an adapter that
    comes back while its old device is held open gets another name."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.port: Port | None = None
        self._drivers: dict[str, Driver[Any]] = {}

    def sample(self, instrument: Serial, water: Mapping[str, float], elapsed_s: float) -> Sample:
        was_open = self.port is not None
        try:
            if self.port is None:
                self.port = Port(instrument, self.stop)
                self.port.pause(instrument.settle_s)
            if instrument.name not in self._drivers:
                self._drivers[instrument.name] = DRIVERS[instrument.driver](instrument, self.port)
            driver = self._drivers[instrument.name]
            return Sample(instrument, driver.sample(water, elapsed_s), gps_fix=driver.gps_fix)
        except PortError as error:
            self.close()
            # It may have been unplugged and plugged in again since the last sample.
            return self.sample(instrument, water, elapsed_s) if was_open else Sample(instrument, {}, str(error))
        except InstrumentError as error:
            return Sample(instrument, {}, str(error))

    def close(self) -> None:
        if self.port:
            self.port.close()
        self.port, self._drivers = None, {}
