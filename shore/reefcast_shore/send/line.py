"""A sender's connection to the broker, and what it has heard of one buoy."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from reefcast.core.reading import new_id
from reefcast.downlink import protocol
from reefcast.downlink.protocol import PIECE_BYTES, Answer, Command, Signed, Standing
from reefcast.errors import UserError
from reefcast.messages import Health, topic
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Outgoing
from reefcast.uplink.link import Link

_POLL_S = 0.1
_RETAINED_PATIENCE_S = 5
_LAST_RETAINED_S = 0.5  # for a list of commands, which there may not be
_ECHO_PATIENCE_S = 15
_ACCESS_ADVICE = "let this account write reefcast/+/command and reefcast/+/piece/#, as the example ACL does"


def command_in(signed: Signed) -> Command | None:
    """Unchecked, since it may be under another key."""
    with suppress(ValueError):
        return signed.command()
    return None


class Line:
    def __init__(self, settings: Mqtt, buoy: str) -> None:
        """Returns once it has what the broker retains of the buoy."""
        self.listed: list[Signed] = []
        self.is_online = False
        self.heard_s = -float("inf")  # when the buoy last spoke, on the monotonic clock
        self._buoy = buoy
        self._health: Health | None = None
        self._standing: Standing | None = None
        self._lists_heard = 0
        self._link = Link(settings, f"reefcast-send-{new_id()[:8]}")
        if not self._link.retains:
            raise UserError("this broker retains no messages, and commands wait on it as retained ones; allow them")
        self._link.listen(protocol.command_topic(buoy), self._hear_list)
        self._link.listen(topic(buoy, "status"), self._hear_status)
        self._link.listen(protocol.standing_topic(buoy), self._hear_standing)
        self._link.listen(topic(buoy, "health"), self._hear_health)
        self.wait_for(
            lambda: self._health and (self._standing or not self._health.takes_commands), _RETAINED_PATIENCE_S
        )
        self.wait_for(lambda: self._lists_heard, _LAST_RETAINED_S)
        if self.is_online and self._standing is None and not (self._health and not self._health.takes_commands):
            self.put_list(self.listed)  # the broker has lost what it retained, and any list makes the buoy answer
            self.wait_for(lambda: self._standing, _RETAINED_PATIENCE_S)

    def close(self) -> None:
        self._link.client.disconnect()
        self._link.close()

    def _hear_list(self, payload: bytes, _retained: bool) -> None:
        self.listed = protocol.decode_list(payload) or []
        self._lists_heard += 1

    def _hear_status(self, payload: bytes, _retained: bool) -> None:
        self.is_online = payload == b"online"

    def _hear_standing(self, payload: bytes, retained: bool) -> None:
        with suppress(ValueError):
            self._standing = msgspec.json.decode(payload, type=Standing)
            if not retained:
                self.heard_s = time.monotonic()

    def _hear_health(self, payload: bytes, _retained: bool) -> None:
        with suppress(ValueError):
            self._health = msgspec.json.decode(payload, type=Health)

    @property
    def standing(self) -> Standing:
        if self._health and not self._health.takes_commands:
            raise UserError(
                f"{self._buoy} takes no commands. It needs release 0.2 or later, and a key in the "
                "`public_key_file` under [downlink] in its own configuration"
            )
        if self._standing is None:
            raise UserError(
                f"the broker has nothing from {self._buoy}; check the name, that the buoy has connected, and that this "
                "account may read reefcast/#"
            )
        return self._standing

    def answer_to(self, signed: Signed) -> Answer | None:
        answers = self._standing.answers if self._standing else []
        return next((answer for answer in answers if answer.id == signed.id), None)

    def wait(self) -> None:
        """For one message, or a moment."""
        self._link.wait(_POLL_S)

    def wait_for(self, condition: Callable[[], object], timeout_s: float) -> bool:
        return self._link.wait_for(condition, timeout_s)

    def _retain(self, messages: Sequence[tuple[str, bytes]]) -> None:
        for answer in self._link.publish([Outgoing("", name, payload) for name, payload in messages]):
            if answer.refusal:
                raise UserError(f"the broker refused {answer.message.topic} ({answer.refusal}); {_ACCESS_ADVICE}")

    def put_list(self, commands: Sequence[Signed]) -> None:
        """It is listened for, since under MQTT 3.1.1 a broker refuses in silence."""
        heard = self._lists_heard
        self._retain([(protocol.command_topic(self._buoy), msgspec.json.encode(commands) if commands else b"")])
        if not self.wait_for(lambda: self._lists_heard > heard, _ECHO_PATIENCE_S):
            raise UserError(f"the broker did not take the command; {_ACCESS_ADVICE}")

    def put_pieces(self, command: Command, content: bytes) -> None:
        """With no content, it clears them."""
        starts = range(0, min(command.size_bytes, protocol.MAX_CONTENT_BYTES["model"]), PIECE_BYTES)
        self._retain([(command.piece_topic(n), content[start : start + PIECE_BYTES]) for n, start in enumerate(starts)])

    def remove(self, finished: Sequence[Signed]) -> None:
        """From the list, with their pieces."""
        self.put_list([signed for signed in self.listed if signed not in finished])
        for command in filter(None, map(command_in, finished)):
            if command.buoy == self._buoy:
                self.put_pieces(command, b"")
