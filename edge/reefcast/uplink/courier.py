"""The thread that empties the outbox. A message leaves the disk only once the broker is known to have taken it."""

import logging
import socket
import threading
import time
from contextlib import closing, suppress

from reefcast.config import Mqtt
from reefcast.messages import topic
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.connection import BrokerError
from reefcast.uplink.echo import Echo, no_echo_advice
from reefcast.uplink.link import Link, client_id_of

log = logging.getLogger(__name__)
_BATCH = 15  # of the backlog, between two looks for a newer message
_REFUSAL_REST_S = 600
_FIRST_RETRY_S = 0.5
_LONGEST_RETRY_S = 120
_STEADY_S = 3 * _LONGEST_RETRY_S  # two buoys with one name cut each other off sooner, and so keep backing off


class Courier(threading.Thread):
    def __init__(self, settings: Mqtt, buoy: str, store: Store) -> None:
        super().__init__(name="uplink", daemon=True)  # a connection that hangs must not hold up the exit
        self.error: str | None = None
        self._settings = settings
        self._buoy = buoy
        self._store = store
        self._stopping = threading.Event()
        self._hurry = threading.Event()
        self._wake_read, self._wake_write = socket.socketpair()
        self._wake_write.setblocking(False)
        self._saved_state = ""
        self._resting_until_s: dict[str, float] = {}  # refused topics, so that they do not block the others
        self._problems: dict[str, str] = {}  # by topic

    def wake(self, urgent: bool = False) -> None:
        """An `urgent` message does not wait for the next retry."""
        if urgent:
            self._hurry.set()
        with suppress(OSError):
            self._wake_write.send(b".")

    def stop(self) -> None:
        self._stopping.set()
        self.wake(urgent=True)
        self.join(2)

    def run(self) -> None:
        self._save_state("connecting")
        retry_s = _FIRST_RETRY_S
        while not self._stopping.is_set():
            began_s = time.monotonic()
            try:
                self._session()
            except (BrokerError, OSError, ValueError) as error:
                self._report(str(error))
            if time.monotonic() - began_s > _STEADY_S:
                retry_s = _FIRST_RETRY_S
            if not self._stopping.is_set():
                self._hurry.wait(retry_s)
            self._hurry.clear()
            retry_s = min(1.5 * retry_s, _LONGEST_RETRY_S)
        self._wake_read.close()
        self._wake_write.close()

    def _session(self) -> None:
        status = topic(self._buoy, "status")
        self._resting_until_s = {}
        self._problems = {}
        with closing(Link(self._settings, client_id_of(self._buoy), status, self._wake_read)) as link:
            list(link.publish([Outgoing("", status, b"online")], self._stopping.is_set))
            echo = None
            if self._settings.protocol == "3.1.1":
                echo = Echo(link, self._buoy, self._store.state("echo_credit", dict[str, int]) or {})
            while not self._stopping.is_set():
                resting = [name for name, until_s in self._resting_until_s.items() if until_s > time.monotonic()]
                batch = self._store.waiting(_BATCH, resting)
                if batch and echo:
                    self._send_and_listen(link, echo, batch)
                elif batch:
                    self._send(link, batch)
                self._report(next(iter(self._problems.values()), None))
                if not batch:
                    link.wait()

    def _send(self, link: Link, batch: list[Outgoing]) -> None:
        taken = []
        try:
            for message, refusal in link.publish(batch, self._stopping.is_set):
                if refusal:
                    self._resting_until_s[message.topic] = time.monotonic() + _REFUSAL_REST_S
                    problem = f"the broker refused {message.topic} ({refusal}); check its access rules and limits"
                    self._problems[message.topic] = problem
                else:
                    taken.append(message.id)
                    self._problems.pop(message.topic, None)
        finally:
            if taken:
                self._store.delivered(taken)

    def _send_and_listen(self, link: Link, echo: Echo, batch: list[Outgoing]) -> None:
        """What is acknowledged but not proven is neither deleted nor sent again, until its topic is proven."""
        acknowledged = [answer.message for answer in link.publish(echo.prepare(batch), self._stopping.is_set)]
        if self._stopping.is_set():
            return
        taken = echo.proven(acknowledged)
        unproven = [message for message in acknowledged if message not in taken]
        self._store.settle_unproven(taken, unproven, {"echo_credit": echo.credit})
        for message in taken:
            self._problems.pop(message.topic, None)
        for message in unproven:
            self._problems[message.topic] = no_echo_advice(self._buoy, message.topic)

    def _report(self, error: str | None) -> None:
        if error != self.error:
            log.log(logging.WARNING if error else logging.INFO, error or "delivering to the broker again")
        self.error = error
        self._save_state(error or "connected")

    def _save_state(self, state: str) -> None:
        """For `reefcast status`."""
        if state != self._saved_state and not self._stopping.is_set():
            self._store.commit(state={"uplink": state})
            self._saved_state = state
