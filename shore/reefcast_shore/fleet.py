"""Every buoy that has been heard, and the gate that keeps bad messages out."""

from collections.abc import Collection

import msgspec

from reefcast.messages import BUOY_NAME, MESSAGES
from reefcast_shore.buoy import Buoy, Payload, clock_s_of

_MAX_BYTES = 256 << 10
MAX_BUOYS = 5000
_MAX_TIME_S = 1 << 33
_DECODERS = {kind: msgspec.json.Decoder(message) for kind, message in MESSAGES.items()}


class Fleet:
    def __init__(self, retired: Collection[str]) -> None:
        self.retired = retired
        self.buoys: dict[str, Buoy] = {}
        self.ignored = 0

    def admit(self, topic: str, payload: bytes, now_s: float) -> Payload | None:
        """Returns the message, if it is a valid one. A buoy's connection status is noted here."""
        _, name, kind = [*topic.split("/"), "", ""][:3]
        if name in self.retired or kind not in (*_DECODERS, "status") or not payload:
            return None
        try:
            message = self._decode(name, kind, payload)
        except (ValueError, KeyError, RecursionError, OverflowError):
            self.ignored += 1
            return None
        buoy = self.buoys.setdefault(name, Buoy(name, now_s))
        if message is None:
            buoy.status = payload.decode()
        return message

    def _decode(self, name: str, kind: str, payload: bytes) -> Payload | None:
        if len(payload) > _MAX_BYTES or not BUOY_NAME.fullmatch(name):
            raise ValueError("too large, or badly named")
        if name not in self.buoys and len(self.buoys) >= MAX_BUOYS:
            raise ValueError("too many buoys")
        if kind == "status" and payload in (b"online", b"offline"):
            return None
        message: Payload = _DECODERS[kind].decode(payload)  # type: ignore[assignment]
        if message.buoy != name or not 0 <= clock_s_of(message) < _MAX_TIME_S:
            raise ValueError("from another buoy, or another age")
        return message
