"""The instruments on one port, and the one policy for their failures."""

import threading
from typing import Any, NamedTuple

from reefcast.errors import InstrumentError
from reefcast.sensors.driver import Driver, GpsFix, Raw, Request
from reefcast.sensors.drivers import DRIVERS
from reefcast.sensors.port import Port, PortError
from reefcast.sensors.settings import InstrumentSettings

_BOOT_S = 2.5


class Sample(NamedTuple):
    instrument: InstrumentSettings
    values: dict[str, Raw]
    error: str | None = None
    gps_fix: GpsFix | None = None
    wiped: bool = False


class Bus:
    """The port stays open and locked between samples. It closes at its first error, because an adapter that
    comes back while its old device is held open gets another name."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.port: Port | None = None
        self.drivers: dict[str, Driver[Any]] = {}

    def sample(self, instrument: InstrumentSettings, request: Request) -> Sample:
        was_open = self.port is not None
        try:
            driver = self._driver(instrument)
            driver.wiped = False
            return Sample(instrument, driver.sample(request), gps_fix=driver.gps_fix, wiped=driver.wiped)
        except PortError as error:
            self.close()
            # It may have been unplugged and plugged in again since the last sample.
            return self.sample(instrument, request) if was_open else Sample(instrument, {}, str(error))
        except InstrumentError as error:
            advice = ""
            if not was_open and instrument.settle_s < _BOOT_S:
                advice = f". A board that reboots when its port opens, as an Arduino does, needs `settle_s = {_BOOT_S}`"
            wiped = instrument.name in self.drivers and self.drivers[instrument.name].wiped
            return Sample(instrument, {}, f"{error}{advice}", wiped=wiped)

    def _driver(self, instrument: InstrumentSettings) -> Driver[Any]:
        if self.port is None:
            self.port = Port(instrument, self.stop)
            self.port.pause(instrument.settle_s)
        if instrument.name not in self.drivers:
            self.drivers[instrument.name] = DRIVERS[type(instrument)](instrument, self.port)
        return self.drivers[instrument.name]

    def close(self) -> None:
        if self.port:
            self.port.close()
        self.port = None
        self.drivers = {}
