"""How an instrument and its channels are described in the configuration."""

import difflib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from reefcast.quality.derive import with_derived
from reefcast.sensors.registers import Format
from reefcast.tomlfile import Settings
from reefcast.units import CONVERSIONS, conversion
from reefcast.variables import HOUR_S

Seconds = Annotated[float, Meta(ge=0, le=900)]
SKIP = "skip"  # the name of a column that is not wanted
_LOOKALIKES = {
    "temp": "temperature", "sal": "salinity", "depth": "tide", "level": "tide", "do": "do_mgl",
    "oxygen": "do_mgl", "domgl": "do_mgl", "dosat": "do_percent", "do_pct": "do_percent",
}  # fmt: skip


class Channel(Settings, frozen=True, kw_only=True):
    name: str
    # For a second depth, whose channel needs another name. "none" denies that it is what its name suggests.
    variable: Literal["temperature", "salinity", "do_mgl", "do_percent", "ph", "none"] | None = None
    source: int | str | None = None  # a parameter code, register or sentence; drivers know the usual ones
    unit: str = ""  # as the instrument sends it
    gain: float = 1.0  # calibration, applied after conversion to the quantity's own unit
    offset: float = 0.0
    format: Format = "float32"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", self.name):
            raise ValueError(f"the channel name {self.name!r} must be lower-case letters, digits and _")
        conversion(self.quantity, self.unit)
        if self.name in (*CONVERSIONS, "depth"):
            if self.variable not in (None, self.name):
                raise ValueError(f"the channel {self.name!r} cannot be {self.variable!r}; give it another name")
        elif self.variable is None:
            close = difflib.get_close_matches(self.name, CONVERSIONS, 1, 0.9) or [_LOOKALIKES.get(self.name, "")]
            if close[0] and not self.name.startswith(f"{close[0]}_") and not self.name[-1].isdigit():
                raise ValueError(f"a channel named {self.name!r} would not be forecast; call it {close[0]!r}")

    @property
    def measures(self) -> str:
        return self.name if self.variable in (None, "none") else str(self.variable)

    @property
    def quantity(self) -> str:
        """Whose units it takes."""
        return "tide" if self.name == "depth" else self.measures


class Serial(Settings, frozen=True, kw_only=True, tag_field="driver", dict=True):
    name: str = "sonde"
    port: str
    baud: Annotated[int, Meta(ge=300, le=1_000_000)] = 9600
    framing: Literal["8N1", "8E1", "8O1", "8N2", "7E1"] = "8N1"
    settle_s: Seconds = 0  # after opening the port
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 3  # for each reply
    fixed_to_bed: bool = False  # only then is `depth` the tide
    columns: Annotated[list[str | Channel], Meta(min_length=1, max_length=99)] = msgspec.field(name="channels")

    shares_port: ClassVar[bool] = False
    sources: ClassVar[dict[str, int | str] | None] = None  # the usual source of each name; None if positional

    def __post_init__(self) -> None:
        for channel in self.channels:
            if channel.name == "tide" and not self.fixed_to_bed:
                raise ValueError("a `tide` channel needs `fixed_to_bed = true`; under a floating buoy, call it `depth`")
            if self.sources is not None and channel.source is None:
                raise ValueError(
                    f"the channel {channel.name!r} needs a `source`; "
                    f"only {', '.join(self.sources) or 'none'} have a usual one"
                )

    @property
    def driver(self) -> str:
        return str(self.__struct_config__.tag)

    @cached_property
    def slots(self) -> list[Channel]:
        """Every column, with the short form spelt out."""
        slots = []
        for column in self.columns:
            channel = Channel(name=column) if isinstance(column, str) else column
            name = "tide" if channel.name == "depth" and self.fixed_to_bed else channel.name
            usual = (self.sources or {}).get("depth" if name == "tide" else channel.measures)
            slots.append(
                msgspec.structs.replace(channel, name=name, source=usual if channel.source is None else channel.source)
            )
        return slots

    @cached_property
    def channels(self) -> list[Channel]:
        return [channel for channel in self.slots if channel.name != SKIP]

    @property
    def needs(self) -> tuple[str, ...]:
        """What other instruments should measure first."""
        return ()

    @property
    def wipe_interval_s(self) -> float:
        """0 if it has no wiper."""
        return 0


class Sdi12(Serial, frozen=True, kw_only=True, tag="sdi12"):
    address: Annotated[str, Meta(pattern=r"^[0-9A-Za-z]\Z")] = "0"
    commands: tuple[Annotated[str, Meta(pattern=r"^[MC][1-9]?\Z")], ...] = ("M",)
    crc: bool = True
    suffix: Literal["", "\r", "\r\n"] = ""
    identity: str | None = None
    settle_s: Seconds = 2.5  # the Liu adapter reboots when its port opens

    shares_port = True


class Wiped(Serial, frozen=True, kw_only=True):
    wipe_hours: Annotated[float, Meta(ge=0)] = 6  # 0 never wipes
    wipe_s: Seconds = 60
    settle_s: Seconds = 35  # the sonde wipes and warms up when it gets power

    sources: ClassVar[dict[str, int | str] | None] = {
        "temperature": 1, "conductivity": 4, "specific_conductance": 6, "salinity": 12, "ph": 18, "depth": 22,
        "chlorophyll": 193, "do_percent": 211, "do_mgl": 212, "turbidity": 223, "battery": 230,
    }  # fmt: skip

    @property
    def wipe_interval_s(self) -> float:
        return self.wipe_hours * HOUR_S


class Exo(Wiped, frozen=True, kw_only=True, tag="exo"):
    pass


class ExoModbus(Wiped, frozen=True, kw_only=True, tag="exo_modbus"):
    address: Annotated[int, Meta(ge=1, le=247)] = 1
    sample_s: Seconds = 20

    shares_port = True


class AquaTroll(Serial, frozen=True, kw_only=True, tag="aqua_troll"):
    address: Annotated[int, Meta(ge=1, le=247)] = 1
    baud: Annotated[int, Meta(ge=300, le=1_000_000)] = 19200
    framing: Literal["8N1", "8E1", "8O1", "8N2", "7E1"] = "8E1"
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 15  # the first read after waking is slow
    wake_s: Seconds = 2
    first_register: Annotated[int, Meta(ge=0, le=60000)] = 5450
    low_word_first: bool = False

    shares_port = True
    sources: ClassVar[dict[str, int | str] | None] = {
        "temperature": 1, "depth": 3, "conductivity": 9, "specific_conductance": 10, "salinity": 12, "ph": 17,
        "do_mgl": 20, "do_percent": 21, "battery": 32,
    }  # fmt: skip


class Modbus(Serial, frozen=True, kw_only=True, tag="modbus"):
    address: Annotated[int, Meta(ge=1, le=247)] = 1
    function: Literal[3, 4] = 3
    start: str = ""  # a request before each sample, in hexadecimal, from its function code up to its CRC
    start_s: Seconds = 10

    shares_port = True
    sources: ClassVar[dict[str, int | str] | None] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start and not re.fullmatch(r"\s*([0-9A-Fa-f]{2}\s*){5,64}", self.start):
            raise ValueError('`start` must be a request in hexadecimal with no address or CRC, such as "03 2500 0000"')


class Ezo(Serial, frozen=True, kw_only=True, tag="ezo"):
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

    @property
    def needs(self) -> tuple[str, ...]:
        return {"RTD": (), "DO": ("temperature", "salinity")}.get(self.circuit, ("temperature",))


# Each circuit's fields in the order that it sends them, with the switch of each.
EZO_OUTPUTS = {
    "RTD": {"temperature": ""},
    "PH": {"ph": ""},
    "EC": {"specific_conductance": "EC", "tds": "TDS", "salinity": "S", "specific_gravity": "SG"},
    "DO": {"do_mgl": "mg", "do_percent": "%"},
}


class Nmea(Serial, frozen=True, kw_only=True, tag="nmea"):
    baud: Annotated[int, Meta(ge=300, le=1_000_000)] = 4800
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 15
    columns: list[str | Channel] = msgspec.field(name="channels", default_factory=list)  # a GPS has none
    gps_time: bool = False
    enu: bool = False  # a Nortek that sends no $PNORI is known to use east-north-up coordinates

    sources: ClassVar[dict[str, int | str] | None] = {
        "temperature": "MTW",
        "depth": "DPT",
        "vertical_velocity": "PNORC:1",
    }


class Line(Serial, frozen=True, kw_only=True, tag="line"):
    poll: str | None = None  # sent to ask for a line; without it, the instrument streams
    wake: str = ""
    separator: Annotated[str, Meta(min_length=1)] = ","
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 15


Instrument = Sdi12 | Exo | ExoModbus | AquaTroll | Modbus | Ezo | Nmea | Line


def check_instruments(instruments: Sequence[Serial]) -> None:
    channels = [channel.name for instrument in instruments for channel in instrument.channels]
    for kind, names in (("instruments", [each.name for each in instruments]), ("channels", channels)):
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two {kind} are named {twice[0]!r}; give each its own `name`")
    for each in instruments:
        bus = [other for other in instruments if other.port == each.port]
        addresses = {getattr(other, "address", None) for other in bus}
        alike = all(other.shares_port and (other.baud, other.framing) == (each.baud, each.framing) for other in bus)
        if len(bus) > 1 and not (alike and len(addresses) == len(bus)):
            raise ValueError(
                f"{each.port} is shared, which needs SDI-12 or Modbus, one baud rate and different addresses"
            )
        if isinstance(each, ExoModbus | Exo | AquaTroll | Modbus) and not all(
            isinstance(channel.source, int) and 0 <= channel.source < (8000 if isinstance(each, AquaTroll) else 65535)
            for channel in each.channels
        ):
            raise ValueError(f"each `source` of {each.name} must be a parameter code or register number")
        measured = with_derived(channels)
        if lacking := [need for need in each.needs if need not in measured and getattr(each, need) is None]:
            raise ValueError(
                f"{each.name} needs {lacking[0]} for compensation; add a sensor, or a fixed `{lacking[0]}`"
            )
