"""Any Modbus RTU sensor, through a register map in the configuration."""

from collections.abc import Mapping

from reefcast.sensors import rtu
from reefcast.sensors.driver import Driver, Raw
from reefcast.sensors.settings import Modbus


class ModbusDriver(Driver[Modbus]):
    def sample(self, water: Mapping[str, float], elapsed_s: float) -> dict[str, Raw]:
        client = rtu.Client(self.port, self.settings.address, self.settings.timeout_s)
        values = {}
        for channel in self.channels:
            registers = client.read(
                int(channel.source or 0), rtu.register_count(channel.format), self.settings.function
            )
            values[channel.name] = Raw(rtu.decode(registers, channel.format))
        return values
