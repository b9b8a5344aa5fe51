"""A configuration from the shore is on trial until the broker and the instruments have answered under it."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress

from reefcast.downlink.configuration import Setup
from reefcast.downlink.ledger import LedgerFile, SentConfig
from reefcast.downlink.protocol import Answer

log = logging.getLogger(__name__)
BROKER_PATIENCE_S = 45.0  # no alarm may be getting through meanwhile, and a needless undoing does no harm
_SAMPLES = 2  # that must fail, since any instrument misses one now and then


class Trial:
    """It lives only in memory, so that after a crash or a power cut the buoy starts with the one before."""

    def __init__(self, candidate: Setup, previous: Setup, previous_errors: Mapping[str, str | None]) -> None:
        """`previous_errors` are by instrument."""
        self.candidate = candidate
        self.previous = previous
        self.has_heard = False  # from the broker, as the next command must be
        old = {instrument.name: instrument for instrument in previous.config.instrument}
        new = {instrument.name: instrument for instrument in candidate.config.instrument}
        # A dead instrument that is left as it was must not hold up a change of something else.
        kept = {name for name in new.keys() & old.keys() if new[name] != old[name] or not previous_errors.get(name)}
        maybe_renamed = new.keys() - old.keys() if old.keys() - new.keys() else set()
        self._unproven = kept | maybe_renamed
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
        if time.monotonic() - self._began_s <= BROKER_PATIENCE_S or (has_delivered and self.has_heard):
            return None
        if has_delivered:
            return "the buoy could hear no command; let its account read its own topics"
        return uplink_error or "the broker took no message"

    def has_passed(self, has_delivered: bool) -> bool:
        return has_delivered and self.has_heard and not self._unproven

    def keep(self, ledger_file: LedgerFile) -> Setup:
        with ledger_file.changing() as ledger:
            ledger.config = SentConfig(self.candidate.sha256, self.candidate.local_sha256)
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
