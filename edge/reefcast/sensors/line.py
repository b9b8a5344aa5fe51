"""A delimited line, polled or streamed, whose columns the user lists: Sea-Bird, Arduino and the like."""

from typing import Annotated

from msgspec import Meta

from reefcast.errors import InstrumentError
from reefcast.sensors.driver import NUMBER, Driver, Raw, Request
from reefcast.sensors.settings import SKIP, InstrumentSettings, Timeout

_NO_VALUE = (b"", b"nan", b"na")


class Line(InstrumentSettings, frozen=True, kw_only=True, tag="line"):
    poll: str | None = None  # sent to ask for a line; without it, the instrument streams
    wake: str = ""
    separator: Annotated[str, Meta(min_length=1)] = ","
    timeout_s: Timeout = 15


def parse_line(line: bytes, separator: str, names: list[str]) -> dict[str, float] | None:
    """Only a line with exactly the listed columns counts, so no value can slide into another's place."""
    line = line.removeprefix(b"S>").lstrip(b"#")
    fields = [field.strip() for field in line.split(None if separator == " " else separator.encode())]
    wanted = {name: field for name, field in zip(names, fields) if name != SKIP and field.lower() not in _NO_VALUE}
    if len(fields) != len(names) or not all(map(NUMBER.fullmatch, wanted.values())):
        return None
    return {name: float(field) for name, field in wanted.items()}


class LineDriver(Driver[Line]):
    def sample(self, request: Request) -> dict[str, Raw]:
        settings = self.settings
        if settings.wake:
            self.port.send(settings.wake.encode())
            self.port.drain(1)
        self.port.send((settings.poll or "").encode())
        lines = self.port.lines(settings.timeout_s)
        # A stream may be joined mid-line, where 21.3 reads as 1.3. A pause shows that it was not.
        if not settings.poll and any(self.port.buffer for _ in self.port.arrivals(min(0.3, settings.timeout_s))):
            self.port.buffer[:0] = b"?"  # spoils that line, whatever is left of it
        names = [slot.name for slot in settings.all_columns]
        last = b"nothing"
        for last in lines:
            if not last.startswith(b"?") and (values := parse_line(last, settings.separator, names)) is not None:
                return {name: Raw(value) for name, value in values.items()}
        raise InstrumentError(
            f"sent {last[:80]!r} in place of a line of {len(names)} columns; check `baud`, `separator` and `channels`"
        )
