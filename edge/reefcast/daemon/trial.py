"""A configuration from the shore is on trial until it has reached the broker, and each instrument that worked."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress

from reefcast.downlink.configuration import Setup
from reefcast.downlink.ledger import LedgerFile, SentConfig
from reefcast.downlink.protocol import Answer, sha256_of

log = logging.getLogger(__name__)
BROKER_PATIENCE_S = 45.0  # no alarm may be getting through meanwhile, and a needless undoing does no harm
_SAMPLES = 2  # that must fail, since any instrument misses one now and then


class Trial:
    """It lives only in memory, so that after a crash or a power cut the buoy starts with the one before."""

    def __init__(self, candidate: Setup, previous: Setup, previous_errors: Mapping[str, str | None]) -> None:
        """`previous_errors` are by instrument."""
        self.candidate = candidate
        self.previous = previous
        old = {instrument.name for instrument in previous.config.instrument}
        new = {instrument.name for instrument in candidate.config.instrument}
        worked = {name for name in old if not previous_errors.get(name)}
        maybe_renamed = new - old if worked - new else set()
        self._unproven = (worked & new) | maybe_renamed
        self._failures: dict[str, list[str]] = {}
        self._began_s = math.inf

    def begin(self) -> None:
        self._began_s = time.monotonic()

    def note_sample(self, instrument: str, error: str | None) -> bool:
        """Returns whether to sample it again at once."""
        if not error:
            self._unproven.discard(instrument)
        elif instrument in self._unproven:
            self._failures.setdefault(instrument, []).append(error)
            return len(self._failures[instrument]) < _SAMPLES
        return False

    def failure(self, has_delivered: bool, uplink_error: str | None) -> str | None:
        for instrument in self._unproven:
            if len(errors := self._failures.get(instrument, [])) >= _SAMPLES:
                return f"{instrument} {errors[-1]}"
        if not has_delivered and time.monotonic() - self._began_s > BROKER_PATIENCE_S:
            return uplink_error or "the broker took no message"
        return None

    def has_passed(self, has_delivered: bool) -> bool:
        return has_delivered and not self._unproven

    def keep(self, ledger_file: LedgerFile) -> Setup:
        local_sha256 = sha256_of(self.candidate.local_path.read_bytes())
        with ledger_file.changing() as ledger:
            ledger.config = SentConfig(self.candidate.sha256, local_sha256)
            ledger.config_note = None
            ledger.close(Answer(ledger.jobs[0].id, "done", f"installed configuration {self.candidate.sha256[:8]}"))
        log.info("the configuration from the shore has passed its trial")
        return self.candidate._replace(source="sent")

    def undo(self, ledger_file: LedgerFile, failure: str) -> Setup:
        reason = f"it was tried and undone: {failure}"
        log.warning("the configuration from the shore: %s", reason)
        with suppress(OSError), ledger_file.changing() as ledger:
            ledger.config_note = f"the last one that was sent was undone: {failure}"
            ledger.count_refusal("undone")
            ledger.close(Answer(ledger.jobs[0].id, "refused", reason))
        return self.previous
