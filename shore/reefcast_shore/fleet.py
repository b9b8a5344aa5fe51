"""The latest word from each buoy, whatever order it arrives in."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec

from reefcast.config import BUOY_NAME
from reefcast.messages import MESSAGES, AlertSet, Forecast, Health, Message, Observation
from reefcast.variables import HOUR_S

MOST_BYTES, _MOST_BUOYS = 256 << 10, 5000
_LATEST_S = 1 << 33
SILENT_AFTER_S = 2.25 * HOUR_S  # two missed hours, and time for the second to have arrived
_DECODERS = {kind: msgspec.json.Decoder(message) for kind, message in MESSAGES.items()}
_ORDER = ("alarm", "silent", "watch", "service", "clear")


@dataclass
class Buoy:
    name: str
    first_seen_s: float
    heard_s: float | None = None
    status: str | None = None
    observation: Observation | None = None
    forecast: Forecast | None = None
    alert: AlertSet | None = None
    health: Health | None = None

    def silent(self, now_s: float) -> bool:
        return now_s - (self.heard_s or self.first_seen_s) > SILENT_AFTER_S

    def state(self, now_s: float) -> str:
        states = {alert.severity for alert in self.alert.active} if self.alert else set[str]()
        states |= {"silent"} if self.silent(now_s) or self.heard_s is None else set()
        states |= {"service"} if self.health and self.health.in_service else set()
        return min({*states, "clear"}, key=_ORDER.index)


def _time_s(message: Message) -> float:
    assert isinstance(message, Observation | Forecast | AlertSet | Health)
    return (message.issued_at if isinstance(message, Forecast) else message.time).timestamp()


class Fleet:
    def __init__(self, now_s: Callable[[], float], retired: Collection[str]) -> None:
        self.now_s, self._retired = now_s, retired
        self.buoys: dict[str, Buoy] = {}
        self.ignored = 0

    def receive(self, topic: str, payload: bytes, retained: bool) -> Message | None:
        """Returns the message, if it is a valid one."""
        _, name, kind = [*topic.split("/"), "", ""][:3]
        if name in self._retired or kind not in (*_DECODERS, "status") or not payload:
            return None
        try:
            if len(payload) > MOST_BYTES or not BUOY_NAME.fullmatch(name):
                raise ValueError
            message = (
                None if kind == "status" and payload in (b"online", b"offline") else _DECODERS[kind].decode(payload)
            )
            if (message and message.buoy != name) or (name not in self.buoys and len(self.buoys) >= _MOST_BUOYS):
                raise ValueError
            if message and not 0 <= _time_s(message) < _LATEST_S:
                raise ValueError
        except (ValueError, KeyError, RecursionError, msgspec.DecodeError):
            self.ignored += 1
            return None
        buoy = self.buoys.setdefault(name, Buoy(name, self.now_s()))
        if message is None:
            buoy.status = payload.decode()
            return None
        if self._supersedes(message, getattr(buoy, kind), retained):
            setattr(buoy, kind, message)
        if message.time_trusted or not retained:
            heard_s = min(_time_s(message), self.now_s()) if message.time_trusted else self.now_s()
            buoy.heard_s = max(buoy.heard_s or 0, heard_s)
        return message

    def expect(self, name: str) -> None:
        if name not in self._retired and name not in self.buoys:
            self.buoys[name] = Buoy(name, self.now_s())

    def _supersedes(self, new: Message, old: Message | None, retained: bool) -> bool:
        if old is None or isinstance(new, Health):  # old health is never replayed
            return True
        if isinstance(new, AlertSet) and isinstance(old, AlertSet) and new.series == old.series:
            return new.sequence > old.sequence
        if isinstance(new, AlertSet) and not (new.time_trusted and old.time_trusted):
            return not retained  # a new database, whose clock cannot say which is newer
        return _time_s(new) >= _time_s(old) or _time_s(old) > self.now_s() + HOUR_S

    def summary(self) -> list[dict[str, object]]:
        """Worst first."""
        now_s, rows = self.now_s(), []
        for buoy in list(self.buoys.values()):
            sensors, outlook = (buoy.health.sensors, buoy.health.outlook) if buoy.health else ({}, {})
            latest = {
                name: s.latest.good
                for name in ("do_mgl", "temperature", "salinity")
                if (s := sensors.get(name)) and s.latest
            }
            lowest = outlook.get("do_mgl", (None,))[0]
            state = buoy.state(now_s)
            row: dict[str, object] = {
                "name": buoy.name,
                "state": state,
                "heard_s": buoy.heard_s,
                "silent": buoy.silent(now_s),
                "latest": latest,
            }
            row |= {
                "lowest_oxygen": lowest,
                "alerts": [alert.message for alert in buoy.alert.active] if buoy.alert else [],
            }
            rows.append(((_ORDER.index(state), 99 if lowest is None else lowest, buoy.name), row))
        return [row for _, row in sorted(rows, key=lambda keyed: keyed[0])]
