"""The thread that empties the outbox. A message leaves the disk only on a successful acknowledgement."""

import logging
import select
import socket
import threading
import time
from contextlib import suppress

from paho.mqtt import client as paho
from paho.mqtt.reasoncodes import ReasonCode

from reefcast.config import Mqtt
from reefcast.messages import topic
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.connection import BrokerError, connect, hang_up, new_client

log = logging.getLogger(__name__)
_BATCH = 15  # with the newest messages, within Mosquitto's 20 in flight
_REFUSAL_REST_S = 600
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 120
_STEADY_S = 3 * _LONGEST_RETRY_S  # two buoys with one name cut each other off sooner, and so keep backing off


class Courier(threading.Thread):
    def __init__(self, settings: Mqtt, buoy: str, store: Store) -> None:
        super().__init__(name="uplink", daemon=True)  # a connection that hangs must not hold up the exit
        self.error: str | None = None
        self._settings, self._buoy, self._store = settings, buoy, store
        self._stopping = threading.Event()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._answers: dict[int, ReasonCode] = {}
        self._hurry = threading.Event()
        self._saved_state = ""

    def wake(self, urgent: bool = False) -> None:
        """An `urgent` message does not wait for the next retry."""
        if urgent:
            self._hurry.set()
        with suppress(OSError):
            self._ringer.send(b".")

    def stop(self) -> None:
        self._stopping.set()
        self.wake(urgent=True)
        self.join(2)

    def run(self) -> None:
        self._save_state("connecting")
        retry_s = _FIRST_RETRY_S
        while not self._stopping.is_set():
            began_s = time.monotonic()
            client = new_client(self._settings, f"reefcast-{self._buoy}")
            try:
                self._session(client)
            except (BrokerError, OSError, ValueError) as error:
                self._report(str(error))
            finally:
                hang_up(client)
            if time.monotonic() - began_s > _STEADY_S:
                retry_s = _FIRST_RETRY_S
            if not self._stopping.is_set():
                self._hurry.wait(retry_s)
            self._hurry.clear()
            retry_s = min(1.5 * retry_s, _LONGEST_RETRY_S)
        self._bell.close()
        self._ringer.close()

    def _session(self, client: paho.Client) -> None:
        status = topic(self._buoy, "status")
        client.will_set(status, "offline", qos=1, retain=True)
        client.on_publish = lambda _client, _data, mid, reason, _properties: self._answers.update({mid: reason})
        connect(client, self._settings)
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send(client, [Outgoing("", status, b"online")])
        refused: dict[str, float] = {}  # topics that are resting, so that they do not block the others
        while not self._stopping.is_set():
            refused = {name: until for name, until in refused.items() if until > time.monotonic()}
            batch = self._store.waiting(_BATCH, refused)
            answers = self._send(client, batch)
            if accepted := [message.id for message, reason in answers if not reason.is_failure]:
                self._store.delivered(accepted)
            for message, reason in answers:
                if reason.is_failure:
                    refused[message.topic] = time.monotonic() + _REFUSAL_REST_S
                    self._report(f"the broker refused {message.topic} ({reason}); check its access rules")
            if len(answers) == len(batch) and not refused:
                self._report(None)
            if not batch:
                self._turn(client)

    def _send(self, client: paho.Client, batch: list[Outgoing]) -> list[tuple[Outgoing, ReasonCode]]:
        self._answers.clear()
        sent = {client.publish(m.topic, m.payload, qos=1, retain=bool(m.newest)).mid: m for m in batch}
        answered, progress_at = 0, time.monotonic()
        while len(self._answers) < len(sent) and not self._stopping.is_set():
            self._turn(client)
            if len(self._answers) > answered:
                answered, progress_at = len(self._answers), time.monotonic()
            if time.monotonic() - progress_at > 2 * self._settings.keepalive_s:
                raise BrokerError("the broker does not acknowledge messages; check it and the network")
        return [(sent[mid], reason) for mid, reason in self._answers.items() if mid in sent]

    def _turn(self, client: paho.Client) -> None:
        """Wait for the broker, the bell or the next keepalive, and let paho deal with it."""
        connection = client.socket()
        if connection and not getattr(connection, "pending", int)():
            writers = [connection] * client.want_write()
            if self._bell in select.select([connection, self._bell], writers, [], self._settings.keepalive_s / 4)[0]:
                self._bell.recv(4096)
        if client.loop(0) != paho.MQTT_ERR_SUCCESS:
            raise BrokerError(
                "the connection to the broker was lost; check the network, and that no other buoy has this name"
            )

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
