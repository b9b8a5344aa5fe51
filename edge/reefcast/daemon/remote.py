"""The daemon's end of the downlink: it keeps the threads that take and obey commands, and speaks for them."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from reefcast.core.reading import new_id
from reefcast.daemon import host
from reefcast.daemon.buoy import Buoy
from reefcast.daemon.clock import Clock, Events
from reefcast.daemon.inbox import Inbox
from reefcast.daemon.reporter import RemoteState
from reefcast.daemon.trial import Trial
from reefcast.downlink import protocol
from reefcast.downlink.configuration import Setup
from reefcast.downlink.jobs import JobRunner
from reefcast.downlink.ledger import Ledger, LedgerFile
from reefcast.downlink.protocol import Standing
from reefcast.forecast.bundle import THIS_PLATFORM
from reefcast.messages import Configuration
from reefcast.store.store import Outgoing
from reefcast.uplink.link import Listener
from reefcast.uplink.publisher import MqttPublisher

log = logging.getLogger(__name__)
_MEASURING_PATIENCE_S = 300  # after that, a trial starts in mid-sample


class Start(NamedTuple):
    """What one life of the daemon begins with."""

    setup: Setup
    trial: Trial | None = None


def described(setup: Setup, note: str | None = None) -> Configuration:
    return Configuration(setup.source, setup.sha256[:8], note)


class Remote:
    """What the threads have to say goes through `events`, to the one that owns the buoy's state."""

    def __init__(self, start: Start, clock: Clock, events: Events) -> None:
        self.trial = start.trial
        self._setup = start.setup
        self._events = events
        self._try_by_s = math.inf
        config = start.setup.config
        self._ledger = LedgerFile(config.state_folder, partial(self._tell, with_health=True))
        self._runner = JobRunner(start.setup, self._ledger, self._tell)
        self._inbox = Inbox(config, self._ledger, clock, lambda: self._buoy.now(), self._on_checked)

    def state(self) -> RemoteState:
        ledger = self._ledger.current
        return RemoteState(described(self._setup, ledger.config_note), self._has_key(), ledger.refusals)

    def _has_key(self) -> bool:
        """At a glance, since the library that could tell is kept out of this process."""
        assert self._setup.config.downlink
        with suppress(OSError), Path(self._setup.config.downlink.public_key_file).open("rb") as file:
            return b"ssh-ed25519 " in file.read(protocol.MAX_KEY_FILE_BYTES)
        return False

    def listeners(self) -> dict[str, Listener]:
        """A new broker has no list of commands yet, so on trial the buoy listens for its own answers too."""
        buoy = self._setup.config.buoy
        listeners: dict[str, Listener] = {protocol.command_topic(buoy): self._hear_commands}
        if self.trial:
            listeners[protocol.standing_topic(buoy)] = self._note_hearing
        return listeners

    def _note_hearing(self, _payload: bytes, _retained: bool) -> None:
        if trial := self.trial:
            trial.has_heard = True

    def _hear_commands(self, payload: bytes, retained: bool) -> None:
        self._note_hearing(payload, retained)
        self._inbox.receive(payload, retained)

    def start(self, buoy: Buoy) -> None:
        self._buoy = buoy
        if not self._has_key():
            log.warning("`public_key_file` holds no key, so no command can be taken; `reefcast probe` says more")
        with suppress(OSError), self._ledger.changing() as ledger:
            self._bring_up_to_date(ledger)
        self._tell()
        self._inbox.start()
        if self.trial:
            self.trial.begin()
        else:
            self._runner.start()

    def restart_due(self, errors: Mapping[str, str | None], publisher: MqttPublisher, measuring: bool) -> Start | None:
        """To try a configuration, or to undo it. `errors` are by instrument."""
        if candidate := self._runner.to_try:
            self._try_by_s = min(self._try_by_s, time.monotonic() + _MEASURING_PATIENCE_S)
            if measuring and time.monotonic() < self._try_by_s:
                return None
            return Start(candidate, Trial(candidate, self._setup, errors))
        if self.trial is None:
            return None
        failure = self.trial.failure(publisher.has_delivered, publisher.error)
        if not failure and self.trial.has_passed(publisher.has_delivered):
            try:
                self._setup = self.trial.keep(self._ledger)
                self.trial = None
                self._runner.start()
                return None
            except OSError as error:
                failure = f"it could not be recorded ({error})"
        return Start(self.trial.undo(self._ledger, failure)) if self.trial and failure else None

    def _bring_up_to_date(self, ledger: Ledger) -> None:
        if ledger.board_serial != host.board_serial():  # new, or a copy of another buoy's card
            ledger.board_serial = host.board_serial()
            ledger.installation = new_id()
            ledger.jobs = []
        if ledger.config and self._setup.source == "local":
            edited = ledger.config.local_sha256 != self._setup.sha256
            ledger.config_note = "a local edit took over" if edited else "the one that was sent no longer loads"
            ledger.config = None

    def stop(self) -> None:
        self._ledger.close()
        self._runner.stop()
        self._inbox.stop()

    def is_busy(self) -> bool:
        return self._inbox.is_busy() or (bool(self._ledger.current.jobs) and not self._runner.is_resting)

    def _on_checked(self) -> None:
        self._runner.wake()
        self._tell()

    def _tell(self, with_health: bool = False) -> None:
        self._events.put(partial(self._publish_standing, with_health))

    def _publish_standing(self, with_health: bool = False) -> None:
        progress = self._runner.progress
        answers = [
            progress if progress and progress.id == answer.id and not answer.is_final else answer
            for answer in self._inbox.answers()
        ]
        ledger = self._ledger.current
        challenge = self._inbox.challenges.new(self._buoy.now())
        standing = Standing(ledger.installation, ledger.counter, THIS_PLATFORM, challenge, answers)
        if with_health:
            self._buoy.publish_health()
        topic = protocol.standing_topic(self._setup.config.buoy)
        self._buoy.publish(Outgoing(new_id(), topic, msgspec.json.encode(standing)))
