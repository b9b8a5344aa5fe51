"""Atlas Scientific EZO circuits in UART mode, one to a port."""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta

from reefcast.core.flags import Reason
from reefcast.errors import InstrumentError
from reefcast.sensors.driver import NUMBER, Driver, Raw, Request, fault
from reefcast.sensors.settings import InstrumentSettings

_NO_PROBE = -1023.0


# Each circuit's fields in the order that it sends them, with the switch of each.
EZO_OUTPUTS = {
    "RTD": {"temperature": ""},
    "PH": {"ph": ""},
    "EC": {"specific_conductance": "EC", "tds": "TDS", "salinity": "S", "specific_gravity": "SG"},
    "DO": {"do_mgl": "mg", "do_percent": "%"},
}


class Ezo(InstrumentSettings, frozen=True, kw_only=True, tag="ezo"):
    # For compensation when no instrument measures them.
    temperature: Annotated[float, Meta(ge=-5, le=45)] | None = None
    salinity: Annotated[float, Meta(ge=0, le=70)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.circuit:
            choices = "; ".join(", ".join(outputs) for outputs in EZO_OUTPUTS.values())
            raise ValueError(f"an EZO circuit's channels come from one of these sets: {choices}")

    @property
    def circuit(self) -> str:
        names = {channel.measures for channel in self.channels}
        return next((circuit for circuit, outputs in EZO_OUTPUTS.items() if names <= set(outputs)), "")

    def check_beside(self, available: Collection[str]) -> None:
        fixed = {"temperature": self.temperature, "salinity": self.salinity}
        for need in self.needs:
            if need not in available and fixed[need] is None:
                raise ValueError(f"{self.name} needs {need} for compensation; add a sensor, or a fixed `{need}`")

    @property
    def needs(self) -> tuple[str, ...]:
        """What its readings are compensated for."""
        return {"RTD": (), "DO": ("temperature", "salinity")}.get(self.circuit, ("temperature",))


def parse_reading(line: bytes, count: int) -> list[float] | None:
    fields = line.split(b",")
    return [float(f) for f in fields] if len(fields) == count and all(map(NUMBER.fullmatch, fields)) else None


def parse_outputs(line: bytes) -> set[str]:
    """From `?,O,%,mg` or `?O,EC,S`. The order here is not the order of a reading's fields."""
    return set(line.upper().decode("latin-1").lstrip("?,").split(",")[1:])


class EzoDriver(Driver[Ezo]):
    def sample(self, request: Request) -> dict[str, Raw]:
        # A circuit forgets its compensation at any brown-out, so everything is set for each sample.
        outputs = self._set_up()
        reason = 0
        for need in self.settings.needs:
            value = request.latest_values.get(need, getattr(self.settings, need))
            if value is None:  # at salinity 0, oxygen in seawater reads 23 % high; a stale temperature is no better
                reason = Reason.UNCOMPENSATED
            else:
                self._ask(f"T,{value:.2f}" if need == "temperature" else f"S,{value:.2f},ppt")
        line = self._ask("R", answers=True)
        values = parse_reading(line, len(outputs))
        if values is None:
            raise InstrumentError(
                f"sent {line[:40]!r} in place of {len(outputs)} numbers; check the probe and the wiring"
            )
        units = {"specific_conductance": "uS/cm"}
        raws = {n: fault() if v == _NO_PROBE else Raw(v, units.get(n, ""), reason) for n, v in zip(outputs, values)}
        return {channel.name: raws[channel.measures] for channel in self.channels}

    def _set_up(self) -> list[str]:
        circuit = self.settings.circuit
        wanted = {channel.measures for channel in self.channels}
        self._ask("*OK,1")
        self._ask("C,0")
        identity = self._ask("i", answers=True, query=True).upper().replace(b".", b"")
        if f",{circuit},".encode() not in identity:
            raise InstrumentError(f"is {identity!r}, not an EZO-{circuit}; check which circuit is on this port")
        if circuit == "RTD":
            self._ask("S,c")
        switches = {name: switch for name, switch in EZO_OUTPUTS[circuit].items() if switch}
        enabled = {switch.upper() for name, switch in switches.items() if name in wanted}
        if switches and parse_outputs(self._ask("O,?", answers=True, query=True)) != enabled:
            for name, switch in switches.items():
                self._ask(f"O,{switch},{int(name in wanted)}")
            if parse_outputs(self._ask("O,?", answers=True, query=True)) != enabled:
                raise InstrumentError("does not keep its output settings; check its power")
        return [name for name in EZO_OUTPUTS[circuit] if name in wanted]

    def _ask(self, command: str, answers: bool = False, query: bool = False) -> bytes:
        """Data and `*OK` come in either order. The first command after power-up often gets `*ER`."""
        for _ in range(3):
            self.port.send(command.encode() + b"\r")
            answer = b""
            acknowledged = False
            for line in self.port.lines(self.settings.timeout_s):
                if line in (b"*RS", b"*RE", b"*UV", b"*OV") and command[0] in "RST":
                    raise InstrumentError(f"lost its settings or its supply ({line.decode()}); check its power")
                if line == b"*ER":
                    break
                acknowledged |= line == b"*OK"
                if line[:1] != b"*" and line != command.encode() and line.startswith(b"?") == query:
                    answer = line
                if acknowledged and (answer or not answers):
                    return answer
            else:
                self.port.drain(self.settings.timeout_s)
        raise InstrumentError(f"gave no valid reply to {command!r}; check `baud`, and that the circuit is in UART mode")
