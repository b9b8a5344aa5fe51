"""Fetching a command's content from the broker, one retained piece at a time.

It has a connection of its own, so that no alarm ever queues behind a piece.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from reefcast.broker import BrokerError
from reefcast.downlink.protocol import PIECE_BYTES, Command, RefusedError
from reefcast.mqtt_settings import Mqtt
from reefcast.uplink.link import Link, client_id_of

_PIECE_PATIENCE_S = 5.0  # for the broker to start sending it
_LINK_PATIENCE_S = 600
_COPIES = 3  # the content, its installed copy, and its unpacked library
_SPARE_BYTES = 20 << 20  # left for readings


def fetch(command: Command, path: Path, settings: Mqtt, on_progress: Callable[[int], None]) -> None:
    """Into `path`, going on from what is there. `on_progress` gets the bytes so far, and may raise to break off."""
    if shutil.disk_usage(path.parent).free < _COPIES * command.size_bytes + _SPARE_BYTES:
        raise RefusedError("failed", "the buoy's disk is too full for it")
    with path.open("ab") as file:
        if file.tell() != command.size_bytes:
            first = min(file.tell(), command.size_bytes) // PIECE_BYTES
            file.truncate(first * PIECE_BYTES)  # a power cut may leave part of a piece
            with closing(Link(settings, f"{client_id_of(command.buoy)}-downlink")) as link:
                for number in range(first, command.piece_count):
                    on_progress(number * PIECE_BYTES)
                    file.write(_piece(link, command, number))
                    file.flush()
                    os.fsync(file.fileno())
                link.client.disconnect()
    with path.open("rb") as content:
        if hashlib.file_digest(content, "sha256").hexdigest() != command.sha256:
            path.unlink()
            raise RefusedError("corrupted", "what arrived is not what was signed; send it again")


def _piece(link: Link, command: Command, number: int) -> bytes:
    topic = command.piece_topic(number)
    try:
        piece = _retained(link, topic)
    except (OSError, ValueError) as error:  # the last is paho's, for a garbled packet
        raise BrokerError(f"the connection to the broker failed ({error})") from error
    if piece is None:
        raise RefusedError(
            "failed", f"the broker did not give {topic}; check its persistence and access rules, and send it again"
        )
    if len(piece) != min(PIECE_BYTES, command.size_bytes - number * PIECE_BYTES):
        raise RefusedError("corrupted", f"piece {number} has the wrong size; send it again")
    return piece


def _retained(link: Link, topic: str) -> bytes | None:
    arrived: list[bytes] = []
    unsubscribed: list[object] = []
    link.client.on_unsubscribe = lambda *answer: unsubscribed.append(answer)
    link.listen(topic, lambda payload, _retained: arrived.append(payload))
    link.wait_for(lambda: arrived, _PIECE_PATIENCE_S)
    link.client.unsubscribe(topic)
    if not link.wait_for(lambda: unsubscribed, _LINK_PATIENCE_S):  # its answer comes behind the piece, if there is one
        raise BrokerError("the broker does not answer; check it and the network")
    return arrived[0] if arrived else None
