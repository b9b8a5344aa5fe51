"""The thread that empties the outbox. A message leaves the disk only once the broker is known to have taken it."""

import logging
import math
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

from reefcast.broker import BrokerError
from reefcast.messages import topic
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.echo import Echo, Proof, no_echo_advice
from reefcast.uplink.link import Answer, Link, Listener, client_id_of
from reefcast.uplink.size_limit import SizeLimit

log = logging.getLogger(__name__)
_BATCH_SIZE = 15  # of the backlog, between two looks for a newer message
_REFUSAL_REST_S = 600
_FIRST_RETRY_S = 0.5
_BACK_OFF = 1.5
_STOP_PATIENCE_S = 2
_LONGEST_RETRY_S = 120
_STEADY_S = 3 * _LONGEST_RETRY_S  # two buoys with one name cut each other off sooner, and so keep backing off


class MqttPublisher(threading.Thread):
    def __init__(self, settings: Mqtt, buoy: str, store: Store, listeners: Mapping[str, Listener] = {}) -> None:
        """`listeners` are by topic, and are called in this thread."""
        super().__init__(name="uplink", daemon=True)  # a connection that hangs must not hold up the exit
        self.error: str | None = None
        self.has_connected = False  # and so has heard what was retained for the listeners
        self.has_delivered = False
        self._listeners = listeners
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
        self._unproven_bytes: Counter[str] = Counter()  # the largest such message, by topic
        self._size_limit = SizeLimit()

    def wake(self, urgent: bool = False) -> None:
        """An `urgent` message does not wait for the next retry."""
        if urgent:
            self._size_limit.end_rest()
            self._hurry.set()
        with suppress(OSError):
            self._wake_write.send(b".")

    def stop(self) -> None:
        self._stopping.set()
        self.wake(urgent=True)
        self.join(_STOP_PATIENCE_S)
        if not self.is_alive():
            self._wake_read.close()
            self._wake_write.close()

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
            retry_s = min(_BACK_OFF * retry_s, _LONGEST_RETRY_S)
        self._wake_read.close()
        self._wake_write.close()

    def _session(self) -> None:
        status = topic(self._buoy, "status")
        self._resting_until_s = {}
        self._problems = {}
        with closing(Link(self._settings, client_id_of(self._buoy), status, self._wake_read)) as link:
            for name, listener in self._listeners.items():
                link.listen(name, listener)
            list(link.publish([Outgoing("", status, b"online")], self._stopping.is_set))
            if not self.has_connected:
                log.info("connected to the broker at %s", self._settings.host)
            self.has_connected = True
            try:
                self._deliver(link)
            finally:
                unanswered_bytes = max((len(message.payload) for message in link.in_flight.values()), default=0)
                self._size_limit.note_drop(unanswered_bytes, time.monotonic())

    def _deliver(self, link: Link) -> None:
        echo = None
        if self._settings.protocol == "3.1.1":
            echo = Echo(link, self._buoy, self._store.state("echo_proofs", dict[str, Proof]) or {})
        while not self._stopping.is_set():
            batch = self._next_batch()
            if batch and echo:
                self._send_and_listen(link, echo, batch)
            elif batch:
                self._send(link, batch)
            self._report(next(iter(self._problems.values()), self._size_limit.problem))
            if not batch:
                link.wait()

    def _next_batch(self) -> list[Outgoing]:
        now_s = time.monotonic()
        resting = {name for name, until_s in self._resting_until_s.items() if until_s > now_s}
        safe_bytes = self._size_limit.safe_bytes
        batch = self._store.waiting(_BATCH_SIZE, resting, safe_bytes)
        if batch or safe_bytes == math.inf or self._size_limit.is_resting(now_s):
            return batch
        larger = self._store.smallest_waiting(resting)
        if not larger:
            self._size_limit.note_nothing_larger_waits()
        return larger

    def _publish(self, link: Link, batch: list[Outgoing]) -> Iterator[Answer]:
        for answer in link.publish(batch, self._stopping.is_set):
            if not answer.refusal:
                self._size_limit.note_taken(len(answer.message.payload))
            yield answer

    def _send(self, link: Link, batch: list[Outgoing]) -> None:
        taken = []
        try:
            for message, refusal in self._publish(link, batch):
                if refusal:
                    self._note_refusal(link, message, refusal)
                else:
                    taken.append(message.id)
                    self._note_taken(message)
                    self._problems.pop(message.topic, None)
        finally:
            if taken:
                self._store.delivered(taken)

    def _note_taken(self, message: Outgoing) -> None:
        self.has_delivered |= message.topic.startswith(topic(self._buoy, ""))

    def _note_refusal(self, link: Link, message: Outgoing, refusal: str) -> None:
        problem = f"the broker refused {message.topic} ({refusal}); check its access rules and limits"
        if not link.fits(message) and self._size_limit.is_large(len(message.payload)):
            self._size_limit.rest(problem, time.monotonic())
        else:
            self._resting_until_s[message.topic] = time.monotonic() + _REFUSAL_REST_S
            self._problems[message.topic] = problem

    def _send_and_listen(self, link: Link, echo: Echo, batch: list[Outgoing]) -> None:
        """What is acknowledged but not proven is neither deleted nor sent again, until its topic is proven."""
        acknowledged = [answer.message for answer in self._publish(link, echo.prepare(batch))]
        if self._stopping.is_set():
            return
        taken, retry_bytes = echo.judge(acknowledged)
        unproven = [message for message in acknowledged if message not in taken]
        self._store.settle_unproven(taken, unproven, retry_bytes, {"echo_proofs": echo.proofs})
        for message in taken:
            self._note_taken(message)
        for name, size_bytes in retry_bytes.items():
            if size_bytes >= self._unproven_bytes[name]:
                self._problems.pop(name, None)
        for message in unproven:
            self._unproven_bytes[message.topic] = max(self._unproven_bytes[message.topic], len(message.payload))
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
