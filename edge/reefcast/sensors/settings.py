"""What the configuration says of any instrument and its channels. Each driver adds its own settings."""

import difflib
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from reefcast.core.variables import CHECKS, OXYGEN, VARIABLES, conversion
from reefcast.quality.layout import ChannelLayout, with_derived
from reefcast.sensors.registers import Format
from reefcast.tomlfile import Settings

Seconds = Annotated[float, Meta(ge=0, le=900)]
Timeout = Annotated[float, Meta(gt=0, le=300)]
Baud = Annotated[int, Meta(ge=300, le=1_000_000)]
Framing = Literal["8N1", "8E1", "8O1", "8N2", "7E1"]
Sources = dict[str, int | str]
SKIP = "skip"  # the name of a column that is not wanted
_NO_VARIABLE = "none"
_MIN_LIKENESS = 0.9  # of a name to a variable's, for it to be a slip of the keys
_OXYGEN_NAME = re.compile(r"(^|_)(d_?o|[olrf]do|dox|doxy|d?o2|oxy|(diss(olved)?)?oxygen)(sat|mgl|pct)?\d*(_|$)")
_BY_PRODUCT_NAME = re.compile(r"temp|phase|raw|volt|_mv|charge|gain|days")
_LOOKALIKES = {
    "temp": "temperature", "sal": "salinity", "level": "tide", "do": "do_mgl",
    "oxygen": "do_mgl", "domgl": "do_mgl", "dosat": "do_percent", "do_pct": "do_percent",
}  # fmt: skip


class Channel(Settings, frozen=True, kw_only=True):
    name: str
    # For a second depth, whose channel needs another name. "none" denies that it is what its name suggests.
    variable: str | None = None
    source: int | str | None = None  # a parameter code, register or sentence; drivers know the usual ones
    unit: str = ""  # as the instrument sends it
    gain: float = 1.0  # calibration, applied after conversion to the variable's own unit
    offset: float = 0.0
    format: Format = "float32"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", self.name):
            raise ValueError(f"the channel name {self.name!r} must be lower-case letters, digits and _")
        if self.variable not in (None, _NO_VARIABLE, *CHECKS):
            raise ValueError(f"`variable` is {self.variable!r}; use one of {', '.join(CHECKS)}, or {_NO_VARIABLE}")
        if self.name in VARIABLES and self.variable not in (None, self.name):
            raise ValueError(f"the channel {self.name!r} cannot be {self.variable!r}; give it another name")
        if self.name not in VARIABLES and self.variable is None:
            self._check_spelling()
        conversion(self.measures, self.unit)

    def _check_spelling(self) -> None:
        names = VARIABLES.keys() - {"depth"}  # which is not forecast either
        close = difflib.get_close_matches(self.name, names, 1, _MIN_LIKENESS)
        meant = close[0] if close else _LOOKALIKES.get(self.name)
        if meant and not self.name.startswith(f"{meant}_") and not self.name[-1].isdigit():
            raise ValueError(f"a channel named {self.name!r} would not be forecast; call it {meant!r}")

    @property
    def measures(self) -> str:
        """Its variable, which need not be in the table."""
        return self.variable if self.variable and self.variable != _NO_VARIABLE else self.name


class InstrumentSettings(Settings, frozen=True, kw_only=True, tag_field="driver", dict=True):
    name: str = "sonde"
    port: str
    baud: Baud = 9600
    framing: Framing = "8N1"
    settle_s: Seconds = 0  # after opening the port
    timeout_s: Timeout = 3  # for each reply
    fixed_to_bed: bool = False  # only then is `depth` the tide
    columns: Annotated[list[str | Channel], Meta(min_length=1, max_length=99)] = msgspec.field(name="channels")

    sources: ClassVar[Sources | None] = None  # the usual source of each variable; None if they go by position
    max_source: ClassVar[int | None] = None  # set where every source is a number
    binary: ClassVar[bool] = False  # `probe` then shows its bytes in hexadecimal

    def __post_init__(self) -> None:
        for channel in self.channels:
            if channel.name == "tide" and not self.fixed_to_bed:
                raise ValueError("a `tide` channel needs `fixed_to_bed = true`; under a floating buoy, call it `depth`")
            if self.sources is not None and channel.source is None:
                raise ValueError(
                    f"the channel {channel.name!r} needs a `source`; "
                    f"only {', '.join(self.sources) or 'none'} have a usual one"
                )
            is_number = isinstance(channel.source, int) and 0 <= channel.source <= (self.max_source or 0)
            if self.max_source and not is_number:
                raise ValueError(f"each `source` of {self.name} must be a parameter code or register number")

    def check_beside(self, available: Collection[str]) -> None:
        """Raises `ValueError` if it cannot work with only these channels on the buoy."""

    @property
    def driver(self) -> str:
        return str(self.__struct_config__.tag)

    @cached_property
    def all_columns(self) -> list[Channel]:
        """Every column, with the short form spelt out; `channels` is those that are wanted."""
        spelt_out = []
        for column in self.columns:
            channel = Channel(name=column) if isinstance(column, str) else column
            name = "tide" if channel.name == "depth" and self.fixed_to_bed else channel.name
            usual = (self.sources or {}).get("depth" if name == "tide" else channel.measures)
            spelt_out.append(
                msgspec.structs.replace(channel, name=name, source=usual if channel.source is None else channel.source)
            )
        return spelt_out

    @cached_property
    def channels(self) -> list[Channel]:
        return [channel for channel in self.all_columns if channel.name != SKIP]

    @property
    def needs(self) -> tuple[str, ...]:
        """What other instruments should measure first."""
        return ()

    @property
    def wipe_interval_s(self) -> float:
        """0 if it has no wiper."""
        return 0

    @property
    def gives_time(self) -> bool:
        return False

    @property
    def bus_address(self) -> int | str | None:
        """An instrument whose settings have an `address` may share its port."""
        return getattr(self, "address", None)

    def layout(self) -> list[ChannelLayout]:
        return [
            ChannelLayout(each.name, each.measures, each.unit, self._oxygen_resembled(each), each.variable is None)
            for each in self.channels
        ]

    def _oxygen_resembled(self, channel: Channel) -> str | None:
        if channel.variable or channel.name in VARIABLES:
            return None
        for variable in OXYGEN:
            if self.sources and channel.source == self.sources.get(variable):
                return variable
        if not _OXYGEN_NAME.search(channel.name) or _BY_PRODUCT_NAME.search(channel.name):
            return None
        return "do_percent" if re.search("%|sat|pct|percent", channel.name + channel.unit) else "do_mgl"


def check_instruments(instruments: Sequence[InstrumentSettings]) -> None:
    """Raises `ValueError` if they do not fit together."""
    channels = [channel.name for instrument in instruments for channel in instrument.channels]
    for kind, names in (("instruments", [each.name for each in instruments]), ("channels", channels)):
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two {kind} are named {twice[0]!r}; give each its own `name`")
    for each in instruments:
        bus = [other for other in instruments if other.port == each.port]
        addresses = {other.bus_address for other in bus} - {None}
        alike = all((other.baud, other.framing) == (each.baud, each.framing) for other in bus)
        if len(bus) > 1 and not (alike and len(addresses) == len(bus)):
            raise ValueError(
                f"{each.port} is shared, which needs SDI-12 or Modbus, one baud rate and different addresses"
            )
        each.check_beside(with_derived(channels))
