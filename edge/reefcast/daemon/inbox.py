"""The thread that checks each list of commands from the shore, and takes or refuses each command."""

import logging
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from reefcast.config import Config
from reefcast.core.reading import Stamp
from reefcast.core.times import HOUR_S
from reefcast.daemon import visits
from reefcast.daemon.clock import Clock
from reefcast.downlink import protocol
from reefcast.downlink.admission import Challenges, authentic_command, check_command
from reefcast.downlink.ledger import Job, LedgerFile
from reefcast.downlink.protocol import Answer, Command, RefusedError, Signed

log = logging.getLogger(__name__)
_MAX_QUEUED_LISTS = 16
_REST_S = 0.5  # after a refusal, so that a flood of bad commands wears out neither the battery nor the card


class Inbox(threading.Thread):
    def __init__(
        self, config: Config, ledger: LedgerFile, clock: Clock, now: Callable[[], Stamp], on_checked: Callable[[], None]
    ) -> None:
        super().__init__(name="commands", daemon=True)
        self.challenges = Challenges()
        self._config = config
        self._ledger = ledger
        self._clock = clock
        self._now = now
        self._on_checked = on_checked
        self._lists: queue.Queue[tuple[bytes, bool]] = queue.Queue(_MAX_QUEUED_LISTS)
        self._listed: list[str] = []  # the ids of the commands on the last list
        self._unrecorded: dict[str, Answer] = {}  # refusals, while the ledger cannot be written
        self._stopping = False

    def is_busy(self) -> bool:
        return bool(self._lists.unfinished_tasks)

    def stop(self) -> None:
        self._stopping = True
        self.receive(b"", retained=True)

    def answers(self) -> list[Answer]:
        """To the commands on the last list."""
        found = (self._ledger.current.answer_to(each) or self._unrecorded.get(each) for each in self._listed)
        return [answer for answer in found if answer]

    def receive(self, payload: bytes, retained: bool) -> None:
        """In the publisher's thread, which must not wait."""
        with suppress(queue.Full):
            self._lists.put_nowait((payload[: protocol.MAX_LIST_BYTES + 1], retained))

    def run(self) -> None:
        while True:
            received = self._lists.get()
            if self._stopping:
                return
            refusals = self._ledger.current.refusals
            try:
                self._check_list(*received)
            except (OSError, subprocess.SubprocessError) as error:
                log.warning("a command from the shore could not be taken: %s", error)
                reason = f"the buoy could not check or record it ({error})"
                self._unrecorded = {each: Answer(each, "refused", reason) for each in self._listed}
            self._on_checked()
            self._lists.task_done()
            if self._ledger.current.refusals != refusals:
                time.sleep(_REST_S)

    def _check_list(self, payload: bytes, retained: bool) -> None:
        """The broker gives the retained list again at each connection, which is no replay."""
        listed = protocol.decode_list(payload)
        if listed is None:
            with self._ledger.changing() as ledger:
                ledger.count_refusal("malformed")
            return
        by_id = {signed.id: signed for signed in listed}
        listed_before = self._listed
        self._listed = list(by_id)
        authentic = []
        for command_id, signed in by_id.items():
            known = self._ledger.current.answer_to(command_id)
            if known and known.is_final and not retained and command_id not in listed_before:
                with self._ledger.changing() as ledger:
                    ledger.count_refusal("replayed")
            elif not known and command_id not in self._unrecorded and (command := self._authentic(signed)):
                authentic.append((command.counter, command_id, command))
        for _, command_id, command in sorted(authentic):
            try:
                self._take(command_id, command)
            except RefusedError as error:
                self._refuse(command_id, error)

    def _authentic(self, signed: Signed) -> Command | None:
        assert self._config.downlink
        try:
            return authentic_command(signed, self._config.downlink.public_key_file)
        except RefusedError as error:
            self._refuse(signed.id, error)
            return None

    def _refuse(self, command_id: str, error: RefusedError) -> None:
        log.warning("refused a command: %s", error)
        with self._ledger.changing() as ledger:
            ledger.close(Answer(command_id, "refused", str(error), cause=error.kind))
            ledger.count_refusal(error.kind)

    def _take(self, command_id: str, command: Command) -> None:
        """The counter is on the disk before anything is done. A visit does not wait behind a transfer."""
        is_visit = command.action in ("service start", "service end")
        with self._ledger.changing() as ledger:
            check_command(command, self._config.buoy, ledger, self.challenges, self._now())
            ledger.counter = command.counter
            if not is_visit:
                ledger.jobs.append(Job(command_id, command))
        if is_visit:
            text = self._change_visit(command)
            with self._ledger.changing() as ledger:
                ledger.close(Answer(command_id, "done", text))

    def _change_visit(self, command: Command) -> str:
        folder = self._config.state_folder
        if command.action == "service end":
            visits.end_visit(folder)
            return "the visit has ended, and alerts resume with the next reading"
        hours = min(command.visit_hours, visits.MAX_HOURS)
        visits.start_visit(folder, self._clock, hours * HOUR_S)
        return f"the visit has started: for {hours:g} hours, or until `service end`, no alert is raised"
