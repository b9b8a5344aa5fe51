"""What `reefcast send` and a buoy say to each other."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from reefcast.messages import topic

Action = Literal["model", "rollback", "config", "service start", "service end"]
Stage = Literal["waiting", "receiving", "trying", "done", "refused"]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]

PIECE_BYTES = 64_000
MAX_CONTENT_BYTES: dict[Action, int] = {"model": 16_000_000, "config": PIECE_BYTES}
MAX_WAITING = 8  # commands
MAX_LIST_BYTES = 16_000
MAX_KEY_FILE_BYTES = 1 << 16
FRESH_S = 300  # for so long a `service start` is obeyed


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True):
    buoy: str
    installation: str
    counter: Annotated[int, Meta(ge=1, le=1 << 53)]
    action: Action
    sha256: Sha256  # of the content, which may be empty
    size_bytes: Annotated[int, Meta(ge=0)]
    # For `service start`. Either the time or the buoy's challenge can show that it is fresh.
    visit_hours: float = 0
    sent_s: float = 0
    challenge: str = ""

    @property
    def piece_count(self) -> int:
        return -(-self.size_bytes // PIECE_BYTES)

    def piece_topic(self, number: int) -> str:
        return topic(self.buoy, f"piece/{self.counter}/{number}")


class Signed(Struct, frozen=True):
    text: str  # a `Command`, as JSON
    signature: bytes

    @property
    def id(self) -> str:
        return sha256_of(self.signature + self.text.encode())[:16]

    def command(self) -> Command:
        return msgspec.json.decode(self.text, type=Command)


class Answer(Struct, frozen=True, omit_defaults=True):
    id: str  # of a `Signed`
    stage: Stage
    text: str = ""
    received_bytes: int = 0
    cause: str = ""  # of a refusal, as `health` counts it

    @property
    def is_final(self) -> bool:
        return self.stage in ("done", "refused")


class Standing(Struct, frozen=True):
    """All that a sender needs to know of a buoy."""

    installation: str
    counter: int  # of the last command that it took
    platform: str
    challenge: str
    answers: list[Answer]  # to the commands on its list


def command_topic(buoy: str) -> str:
    """It retains the list of the commands that wait."""
    return topic(buoy, "command")


def standing_topic(buoy: str) -> str:
    return topic(buoy, "downlink")


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode_list(payload: bytes) -> list[Signed] | None:
    """None if it is no list of commands, or too long a one."""
    if len(payload) > MAX_LIST_BYTES:
        return None
    try:
        return msgspec.json.decode(payload or b"[]", type=Annotated[list[Signed], Meta(max_length=MAX_WAITING)])
    except (ValueError, RecursionError):
        return None


class RefusedError(Exception):
    """A command is not obeyed. `health` counts it under its `kind`, and the sender is told the reason."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
