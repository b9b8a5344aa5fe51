"""The table of drivers. Each one's settings give its name in the configuration."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Any

from reefcast.sensors import aqua_troll, exo, ezo, line, modbus, nmea, sdi12
from reefcast.sensors.driver import Driver
from reefcast.sensors.settings import InstrumentSettings

DRIVERS: dict[type[InstrumentSettings], type[Driver[Any]]] = {
    sdi12.Sdi12: sdi12.Sdi12Driver,
    exo.Exo: exo.ExoSerialDriver,
    exo.ExoModbus: exo.ExoModbusDriver,
    aqua_troll.AquaTroll: aqua_troll.AquaTrollDriver,
    modbus.Modbus: modbus.ModbusDriver,
    ezo.Ezo: ezo.EzoDriver,
    nmea.Nmea: nmea.NmeaDriver,
    line.Line: line.LineDriver,
}

if TYPE_CHECKING:
    AnyInstrument = InstrumentSettings
else:  # the union from which msgspec chooses by `driver`
    AnyInstrument = reduce(operator.or_, DRIVERS)
