"""The thread that listens to the broker."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import islice

from paho.mqtt import client as paho

from reefcast.config import Mqtt
from reefcast.messages import MESSAGES, AlertSet, Observation, topic
from reefcast.uplink.connection import BrokerError, connect, hang_up, new_client
from reefcast_shore.announcer import Announcer
from reefcast_shore.archive import Archive
from reefcast_shore.fleet import Fleet

log = logging.getLogger(__name__)
# Nobody is called silent until the messages that the broker held have been heard.
_CATCH_UP_S, _LONGEST_CATCH_UP_S = 3, 300
_FETCHED_AT_ONCE = 100


class Subscriber(threading.Thread):
    def __init__(
        self, settings: Mqtt, fleet: Fleet, archive: Archive, stopping: threading.Event, persistent: bool
    ) -> None:
        super().__init__(daemon=True)
        self._settings, self._fleet, self._archive, self._stopping = settings, fleet, archive, stopping
        self._announcer, self._persistent = Announcer(archive), persistent
        self.error: str | None = "not connected to the broker yet"
        self._fetches: Counter[str] = Counter()
        self._connected_at = self._busy_until = time.monotonic()
        self._settled_at = time.monotonic() + _CATCH_UP_S

    def run(self) -> None:
        while not self._stopping.is_set():
            client = new_client(self._settings, self._archive.client_id, self._persistent)
            try:
                self._session(client)
            except (BrokerError, OSError, ValueError, sqlite3.Error) as error:
                if str(error) != self.error:
                    log.warning("%s", error)
                self.error = str(error)
            finally:
                hang_up(client)
            with suppress(sqlite3.Error):  # a broker that is down silences every buoy, and that is news too
                self._check_silence()
            self._stopping.wait(2)

    def _session(self, client: paho.Client) -> None:
        # paho acknowledges a message once this returns, so an observation is on disk by then.
        client.on_message = lambda _client, _data, message: self._receive(message)
        connect(client, self._settings, self._persistent)
        self.error, self._fetches = None, Counter()
        self._connected_at = time.monotonic()
        self._settled_at = self._connected_at + _CATCH_UP_S
        client.subscribe([(topic("+", "status"), 0), *((topic("+", kind), 1) for kind in MESSAGES)])
        while not self._stopping.is_set():
            if client.loop(0.1) != paho.MQTT_ERR_SUCCESS:
                raise BrokerError("the connection to the broker was lost")
            if time.monotonic() > self._busy_until:
                self._fetch_retained(client)
            self._check_silence()
        client.disconnect()

    def _fetch_retained(self, client: paho.Client) -> None:
        """A broker drops what overflows a client's queue (1000 in Mosquitto), as a large fleet's retained
        messages do. So whenever the line is quiet, ask again for a few of the buoys that lack any."""
        lacking = (name for name, b in self._fleet.buoys.items() if not (b.health and b.alert and b.forecast))
        if names := list(islice((name for name in lacking if self._fetches[name] < 3), _FETCHED_AT_ONCE)):
            self._fetches.update(names)
            filters = [topic(name, "+") for name in names]
            client.subscribe([(each, 1) for each in filters])
            client.unsubscribe(filters)
            self._busy_until = time.monotonic() + 1

    def _receive(self, received: paho.MQTTMessage) -> None:
        message = self._fleet.receive(received.topic, bytes(received.payload), received.retain)
        if message and time.monotonic() < self._connected_at + _LONGEST_CATCH_UP_S:
            self._settled_at = max(self._settled_at, time.monotonic() + 1)
        if isinstance(message, Observation):
            self._archive.keep(message)
        elif isinstance(message, AlertSet) and message == self._fleet.buoys[message.buoy].alert:
            self._announcer.alerts(message, received.retain, self._fleet.now_s())
        self._busy_until = time.monotonic() + 0.08

    def _check_silence(self) -> None:
        if time.monotonic() > self._settled_at:
            self._settled_at, now_s = time.monotonic() + 1, self._fleet.now_s()
            for name in self._announcer.expected():  # even if the broker has forgotten them
                self._fleet.expect(name)
            for buoy in self._fleet.buoys.values():
                self._announcer.silence(buoy, now_s)
