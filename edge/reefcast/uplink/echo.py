"""Proof of delivery under MQTT 3.1.1, whose brokers acknowledge even what they refuse.

The buoy listens for its own messages. A small one after each batch shows that the connection may write at all. Access
rules can differ by topic, so it also listens for one real message on each topic: on each connection for readings and
alerts, and only now and then for the large messages that the next hour replaces anyway.
"""

import time
from collections.abc import Collection, Mapping, Sequence

from paho.mqtt import client as paho

from reefcast.messages import new_id, topic
from reefcast.store.store import Outgoing
from reefcast.uplink.link import Link

_PATIENCE_S = 3.0  # after the acknowledgement, which travels with the echo
_BRIEF_PATIENCE_S = 0.1  # where the last echo never came
_REPLACEABLE = ("/forecast", "/health")
_MESSAGES_PER_PROOF = 100  # four days of forecasts, so that hearing one back costs 2 % more data


def no_echo_advice(buoy: str, topics: str) -> str:
    return (
        f"under MQTT 3.1.1 nothing shows that the broker takes {topics}; "
        f'let this buoy read and write {topic(buoy, "#")} in its access rules, or set `protocol = "5"`'
    )


class Echo:
    def __init__(self, link: Link, buoy: str, credit: Mapping[str, int]) -> None:
        """`credit` is, by topic, how many more messages its last proof vouches for."""
        self.credit = {name: count for name, count in credit.items() if name.endswith(_REPLACEABLE)}
        self._link = link
        self._own_topics = topic(buoy, "")
        self._echo_topic = topic(buoy, "probe")
        self._heard: set[tuple[str, bytes]] = set()
        self._listening: set[str] = set()
        self._works = True
        link.client.on_message = self._hear
        link.client.subscribe(self._echo_topic)

    def _hear(self, _client: paho.Client, _data: object, message: paho.MQTTMessage) -> None:
        self._heard.add((message.topic, bytes(message.payload)))

    def prepare(self, batch: Sequence[Outgoing]) -> list[Outgoing]:
        """Listens to the topics that need proof. Returns the batch, with one message on each where that will do."""
        to_send = []
        on_trial = set()
        for message in batch:
            if message.topic in on_trial and self._works:
                continue
            to_send.append(message)
            if message.topic.startswith(self._own_topics) and self.credit.get(message.topic, 0) <= 0:
                on_trial.add(message.topic)
        for name in on_trial - self._listening:
            self._link.client.subscribe(name)
        self._listening |= on_trial
        return to_send

    def comes_back(self) -> bool:
        call = Outgoing("", self._echo_topic, b'"%b"' % new_id()[:8].encode(), newest=False)
        late = any(name == self._echo_topic for name, _ in self._heard)
        list(self._link.publish([call]))
        deadline_s = time.monotonic() + (_PATIENCE_S if self._works or late else _BRIEF_PATIENCE_S)
        while (call.topic, call.payload) not in self._heard and time.monotonic() < deadline_s:
            self._link.wait(0.05)
        self._works = (call.topic, call.payload) in self._heard
        return self._works

    def proven(self, acknowledged: Collection[Outgoing]) -> list[Outgoing]:
        """Those of a batch that the broker is known to have taken."""
        if not self.comes_back():
            self.credit = {}
        for message in acknowledged:
            if (message.topic, message.payload) in self._heard and message.topic in self._listening:
                self.credit[message.topic] = _MESSAGES_PER_PROOF
                self._link.client.unsubscribe(message.topic)
                self._listening.remove(message.topic)
        self._heard.clear()
        # Home Assistant's discovery is outside the buoy's own topics, and is sent again each day.
        taken = [m for m in acknowledged if self.credit.get(m.topic, 0) > 0 or not m.topic.startswith(self._own_topics)]
        for message in taken:
            if message.topic in self.credit:
                self.credit[message.topic] -= 1
        return taken
