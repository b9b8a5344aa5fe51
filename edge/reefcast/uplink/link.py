"""One connection on which to publish within the broker's limits. The daemon, `probe` and `send` share it."""

import select
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.reasoncodes import ReasonCode

from reefcast.broker import BrokerError, RetainRefusedError, Welcome, connect, hang_up, new_client
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Outgoing

_MAX_IN_FLIGHT = 20  # Mosquitto's default, for a broker that states none
_HEADER_BYTES = 10  # of a PUBLISH, besides its topic and payload

Listener = Callable[[bytes, bool], None]  # of a payload, and whether it was retained from before


class Answer(NamedTuple):
    message: Outgoing
    refusal: str | None


def client_id_of(buoy: str) -> str:
    return f"reefcast-{buoy}"


class Link:
    """Connects at once. `wake` is a socket that ends a `wait` when it is written to."""

    def __init__(
        self, settings: Mqtt, client_id: str, will_topic: str | None = None, wake: socket.socket | None = None
    ) -> None:
        self._settings = settings
        self._wake = wake
        self._reasons: dict[int, ReasonCode] = {}
        self._goodbye: ReasonCode | None = None
        self.in_flight: dict[int, Outgoing] = {}  # by packet id
        self.retains = True
        try:
            welcome = self._connect(client_id, will_topic)
        except RetainRefusedError:
            self.retains = False
            welcome = self._connect(client_id, will_topic)
        self.retains = self.retains and welcome.retains
        self._welcome = welcome

    def _connect(self, client_id: str, will_topic: str | None) -> Welcome:
        client = new_client(self._settings, client_id)
        self.client = client
        if will_topic:
            client.will_set(will_topic, "offline", qos=1, retain=self.retains)
        client.on_publish = lambda _client, _data, mid, reason, _properties: self._reasons.update({mid: reason})
        try:
            welcome = connect(client, self._settings)
        except BrokerError:
            hang_up(client)
            raise
        client.on_disconnect = self._note_goodbye
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return welcome

    def _note_goodbye(
        self, _client: paho.Client, _data: object, flags: paho.DisconnectFlags, reason: ReasonCode, _more: object
    ) -> None:
        self._goodbye = reason if flags.is_disconnect_packet_from_server else None

    def close(self) -> None:
        hang_up(self.client)

    def listen(self, topic: str, on_message: Listener) -> None:
        def hear(_client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
            on_message(bytes(message.payload), message.retain)

        self.client.message_callback_add(topic, hear)
        self.client.subscribe(topic, qos=1)

    def fits(self, message: Outgoing) -> bool:
        """Within the size limit that the broker stated."""
        return len(message.topic) + len(message.payload) + _HEADER_BYTES <= self._welcome.max_packet_bytes

    def publish(self, messages: Sequence[Outgoing], give_up: Callable[[], bool] = lambda: False) -> Iterator[Answer]:
        """Yields each answer as it comes, so that those before a drop are not lost with it."""
        unsent = list(reversed(messages))
        in_flight = self.in_flight
        window = min(self._welcome.receive_maximum, _MAX_IN_FLIGHT)
        progress_s = time.monotonic()
        while (unsent or in_flight) and not give_up():
            if unsent and len(in_flight) < window:
                message = unsent.pop()
                if not self.fits(message):
                    yield Answer(message, f"larger than its limit of {self._welcome.max_packet_bytes} bytes")
                    continue
                retain = self.retains and bool(message.newest)
                in_flight[self.client.publish(message.topic, message.payload, qos=1, retain=retain).mid] = message
                continue
            self.wait()
            for mid in [mid for mid in in_flight if mid in self._reasons]:
                reason = self._reasons.pop(mid)
                progress_s = time.monotonic()
                yield Answer(in_flight.pop(mid), str(reason) if reason.is_failure else None)
            if time.monotonic() - progress_s > 2 * self._settings.keepalive_s:
                raise BrokerError("the broker does not acknowledge messages; check it and the network")

    def wait_for(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Whether what the listeners heard made it true in time."""
        deadline_s = time.monotonic() + timeout_s
        while not condition() and (left_s := deadline_s - time.monotonic()) > 0:
            self.wait(left_s)
        return bool(condition())

    def wait(self, timeout_s: float = float("inf")) -> None:
        """For the broker, a wake or the next keepalive; and lets paho deal with one packet."""
        connection = self.client.socket()
        if connection and not (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            readers = [connection, self._wake] if self._wake else [connection]
            writers = [connection] if self.client.want_write() else []
            readable = select.select(readers, writers, [], min(timeout_s, max(self.client.keepalive, 1) / 4))[0]
            if self._wake and self._wake in readable:
                self._wake.recv(4096)
        answered = len(self._reasons)
        if self.client.loop(0) != paho.MQTT_ERR_SUCCESS and len(self._reasons) == answered:
            cause = f" ({self._goodbye})" if self._goodbye else ""
            raise BrokerError(
                f"the connection to the broker was lost{cause}; check the network, and that no other buoy has this name"
            )
