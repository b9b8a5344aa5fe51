"""Whether a command is to be obeyed."""

import subprocess
import sys

import msgspec

from reefcast.core.reading import Stamp, new_id
from reefcast.downlink.ledger import Ledger
from reefcast.downlink.protocol import FRESH_S, MAX_CONTENT_BYTES, MAX_WAITING, Command, RefusedError, Signed

_CHECK_TIMEOUT_S = 120
_MAX_CHALLENGES = 100


def authentic_command(signed: Signed, public_key_file: str) -> Command:
    """Nothing of it is read until its signature has passed."""
    checker = [sys.executable, "-P", "-m", "reefcast.downlink.signatures", public_key_file]
    checked = subprocess.run(checker, input=msgspec.json.encode(signed), capture_output=True, timeout=_CHECK_TIMEOUT_S)
    if checked.returncode:
        reasons = checked.stderr.decode(errors="replace").splitlines() or ["its signature could not be checked"]
        raise RefusedError("signature", reasons[-1])
    try:
        return signed.command()
    except msgspec.DecodeError as error:
        raise RefusedError("malformed", f"this release does not understand it ({error}); upgrade the buoy") from None


class Challenges:
    """Random words that the buoy gives out. A command that quotes a recent one is fresh, whatever the clocks say."""

    def __init__(self) -> None:
        self._given_s: dict[str, float] = {}

    def new(self, now: Stamp) -> str:
        word = new_id()
        self._given_s = dict(list(self._given_s.items())[-_MAX_CHALLENGES:]) | {word: now.monotonic_s}
        return word

    def is_recent(self, word: str, now: Stamp) -> bool:
        given_s = self._given_s.get(word)
        return given_s is not None and now.monotonic_s - given_s <= FRESH_S


def check_command(command: Command, buoy: str, ledger: Ledger, challenges: Challenges, now: Stamp) -> None:
    if command.buoy != buoy:
        raise RefusedError("redirected", f"it is for {command.buoy}, and this is {buoy}")
    if command.installation != ledger.installation:
        raise RefusedError("redirected", "it is for another installation of this buoy, such as its last card")
    if command.counter <= ledger.counter:
        raise RefusedError("replayed", "it or a later command has been taken already")
    limit_bytes = MAX_CONTENT_BYTES.get(command.action, 0)
    if command.size_bytes > limit_bytes:
        raise RefusedError("oversize", f"its {command.size_bytes:,} bytes are over the limit of {limit_bytes:,}")
    if len(ledger.jobs) >= MAX_WAITING:
        raise RefusedError("too_many", f"{MAX_WAITING} commands are waiting already")
    is_timely = now.trusted and abs(now.utc_s - command.sent_s) <= FRESH_S
    if command.action == "service start" and not (is_timely or challenges.is_recent(command.challenge, now)):
        raise RefusedError(
            "expired", f"nothing shows that it is under {FRESH_S // 60} minutes old; send it while the buoy is online"
        )
