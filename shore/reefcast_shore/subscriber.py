"""The thread that listens to the broker."""

import logging
import math
import threading
import time
from collections import Counter
from itertools import islice

from paho.mqtt import client as paho
from paho.mqtt.reasoncodes import ReasonCode

from reefcast.broker import BrokerError, connect, hang_up, new_client
from reefcast.core.reading import new_id
from reefcast.messages import topic
from reefcast.mqtt_settings import Mqtt
from reefcast_shore.archive.database import ArchiveError
from reefcast_shore.buoy import Arrival
from reefcast_shore.desk import Desk

log = logging.getLogger(__name__)
_KINDS = ("alert", "health", "observation", "forecast")  # the alerts first, should the broker's queue overflow
_QUIET_S = 1  # such a pause shows that all that the broker held has come
_LONGEST_CATCH_UP_S = 300
_FETCHED_AT_ONCE = 100  # buoys
_MAX_FILTERS = 8  # in one request, at AWS IoT
_RESUBSCRIBE_S = 60
_TICK_S = 0.1
_RETRY_S = 2
_HUNG_S = 120


class Subscriber(threading.Thread):
    def __init__(
        self, settings: Mqtt, desk: Desk, stopping: threading.Event, persistent: bool, wants_weather: bool
    ) -> None:
        super().__init__(daemon=True)
        self._settings = settings
        self.desk = desk
        self._stopping = stopping
        self._persistent = persistent
        self._wants_weather = wants_weather
        self.error: str | None = "not connected to the broker yet"
        self._fetches: Counter[str] = Counter()
        self._has_queue = False
        self._connected_s = math.inf
        self._caught_up_s = math.inf
        self._busy_until_s = 0.0
        self._ticked_s = time.monotonic()
        self._silence_checked_s = 0.0

    def is_listening(self) -> bool:
        return self.error is None and time.monotonic() - self._ticked_s < _HUNG_S

    def has_caught_up(self) -> bool:
        """With all that the broker held for it."""
        return time.monotonic() > self._caught_up_s

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._session()
            except ArchiveError:
                pass  # the next session leaves the readings with the broker
            except (BrokerError, OSError, ValueError) as error:
                self._report(str(error))
                retry_s = time.monotonic() + _RETRY_S
                while not self._stopping.wait(_TICK_S) and time.monotonic() < retry_s:
                    self.desk.tick(self.error, caught_up=True)

    def _report(self, error: str | None) -> None:
        if error and error != self.error:
            log.warning("%s", error)
        self.error = error

    def _session(self) -> None:
        """While the archive cannot be written, listen under a passing name. The broker then queues the messages of
        the lasting one, as it does when `watch` is stopped."""
        lasting_id = self.desk.client_id
        persistent = self._persistent and lasting_id is not None
        client = new_client(self._settings, lasting_id or f"reefcast-watch-{new_id()[:8]}", persistent)
        # paho acknowledges a message once this returns, so an observation is on disk by then.
        client.on_message = lambda _client, _data, message: self._receive(message)
        try:
            self._has_queue = connect(client, self._settings, persistent).session_present
            self._subscribe(client)
            while not self._stopping.is_set() and self.desk.client_id == lasting_id:
                if client.loop(_TICK_S) != paho.MQTT_ERR_SUCCESS:
                    raise BrokerError("the connection to the broker was lost")
                if self.error and time.monotonic() > self._connected_s + _RESUBSCRIBE_S:
                    raise BrokerError(self.error)
                if time.monotonic() > self._busy_until_s:
                    self._fetch_retained(client)
                self._tick()
            client.disconnect()
        finally:
            hang_up(client)

    def _subscribe(self, client: paho.Client) -> None:
        filters = [(topic("+", "status"), 0), *((topic("+", kind), 1) for kind in _KINDS)]
        _, own_mid = client.subscribe(filters)
        if self._wants_weather:  # apart, since no alarm depends on it
            client.subscribe(topic("+", "weather"), 1)

        def check(_client: paho.Client, _data: object, mid: int, reasons: list[ReasonCode], _more: object) -> None:
            if mid == own_mid:
                refused = [f"{name} ({reason})" for (name, _), reason in zip(filters, reasons) if reason.is_failure]
                problem = f"the broker refuses to send {', '.join(refused)}; let this account read reefcast/#"
                self._report(problem if refused else None)

        client.on_subscribe = check
        self._fetches = Counter()
        self._connected_s = time.monotonic()
        self._caught_up_s = self._connected_s + 2 * _QUIET_S

    def _tick(self) -> None:
        now_s = time.monotonic()
        if now_s - self._ticked_s >= _TICK_S / 2:
            self._ticked_s = now_s
            self.desk.tick(self.error, self.has_caught_up())
        if not self.error and self.has_caught_up() and now_s > self._silence_checked_s + 1:
            self._silence_checked_s = now_s
            self.desk.check_silence()

    def _fetch_retained(self, client: paho.Client) -> None:
        """A broker drops what overflows a client's queue (1000 in Mosquitto), as a large fleet's retained
        messages do. So whenever the line is quiet, ask again for a few of the buoys that lack any."""
        lacking = (name for name, b in self.desk.fleet.buoys.items() if not (b.health and b.alert and b.forecast))
        if names := list(islice((name for name in lacking if self._fetches[name] < 3), _FETCHED_AT_ONCE)):
            self._fetches.update(names)
            buoys = self.desk.fleet.buoys
            # By exact topics, for which alone AWS IoT sends retained messages.
            topics = [topic(name, kind) for name in names for kind in _KINDS if getattr(buoys[name], kind) is None]
            for start in range(0, len(topics), _MAX_FILTERS):
                filters = topics[start : start + _MAX_FILTERS]
                client.subscribe([(each, 1) for each in filters])
                client.unsubscribe(filters)
            self._busy_until_s = time.monotonic() + 1

    def _receive(self, received: paho.MQTTMessage) -> None:
        now_s = time.monotonic()
        catching_up = now_s < self._caught_up_s
        if received.retain:
            arrival = Arrival.RETAINED
        else:
            arrival = Arrival.QUEUED if catching_up and self._has_queue else Arrival.LIVE
        try:
            self.desk.receive(received.topic, bytes(received.payload), arrival)
        except ArchiveError:
            raise
        except Exception:  # the broker would send it again, ahead of every alarm
            log.exception("a message on %s could not be handled", received.topic)
            self.desk.fleet.ignored += 1
        if catching_up:
            longest_s = self._connected_s + _LONGEST_CATCH_UP_S
            self._caught_up_s = min(max(self._caught_up_s, time.monotonic() + _QUIET_S), longest_s)
        self._busy_until_s = time.monotonic() + 0.08
