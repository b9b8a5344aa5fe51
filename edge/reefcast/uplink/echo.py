"""Proof of delivery under MQTT 3.1.1, whose brokers acknowledge even what they refuse.

The buoy listens for its own messages. A small one after each batch shows that the connection may write at all. Access
rules can differ by topic, so it also listens for one real message on each topic: on each connection for readings and
alerts, and only now and then for the large messages that the next hour replaces anyway. A size
limit is as silent, so a message vouches for none that is larger.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from paho.mqtt import client as paho

from reefcast.core.reading import new_id
from reefcast.messages import topic
from reefcast.store.store import Outgoing
from reefcast.uplink.link import Link

_PATIENCE_S = 3.0  # after the acknowledgement, which travels with the echo
_BRIEF_PATIENCE_S = 0.1  # where the last echo never came
_REPLACEABLE = ("/forecast", "/health", "/downlink")
_MESSAGES_PER_PROOF = 100  # four days of forecasts, so that hearing one back costs 2 % more data
_RETRY_MARGIN = 1.1  # a proof brings another try for messages a little larger, which might never be matched otherwise


class Proof(Struct):
    """What the messages heard back on a topic vouch for."""

    remaining: int = 0  # messages
    largest_bytes: int = 0


class Verdict(NamedTuple):
    taken: list[Outgoing]
    retry_bytes: dict[str, float]  # by newly proven topic: up to what size to send the unproven messages again


def no_echo_advice(buoy: str, topics: str) -> str:
    return (
        f"under MQTT 3.1.1 nothing shows that the broker takes {topics}; "
        f"let this buoy read and write {topic(buoy, '#')} in its access rules, "
        'check its size limit, or set `protocol = "5"`'
    )


class Echo:
    def __init__(self, link: Link, buoy: str, proofs: Mapping[str, Proof]) -> None:
        """`proofs` are by topic, from earlier connections."""
        self.proofs = {name: proof for name, proof in proofs.items() if name.endswith(_REPLACEABLE)}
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
            if not self._is_vouched_for(message):
                on_trial.add(message.topic)
        for name in on_trial - self._listening:
            self._link.client.subscribe(name)
        self._listening |= on_trial
        return to_send

    def comes_back(self, padding: bytes = b"") -> bool:
        call = Outgoing("", self._echo_topic, b'"%b"%b' % (new_id()[:8].encode(), padding), newest=False)
        late = any(name == self._echo_topic for name, _ in self._heard)
        list(self._link.publish([call]))
        patience_s = _PATIENCE_S if self._works or late else _BRIEF_PATIENCE_S
        self._link.wait_for(lambda: (call.topic, call.payload) in self._heard, patience_s)
        self._works = (call.topic, call.payload) in self._heard
        return self._works

    def _is_vouched_for(self, message: Outgoing) -> bool:
        if not message.topic.startswith(self._own_topics):
            return True  # Home Assistant's discovery, which is sent again each day
        proof = self.proofs.get(message.topic, Proof())
        return proof.remaining > 0 and len(message.payload) <= proof.largest_bytes

    def judge(self, acknowledged: Collection[Outgoing]) -> Verdict:
        """Which of a batch the broker is known to have taken."""
        if not self.comes_back():
            self.proofs = {}
        retry_bytes = {}
        for message in acknowledged:
            if (message.topic, message.payload) in self._heard:
                largest_bytes = max(self.proofs.get(message.topic, Proof()).largest_bytes, len(message.payload))
                self.proofs[message.topic] = Proof(_MESSAGES_PER_PROOF, largest_bytes)
                retry_bytes[message.topic] = _RETRY_MARGIN * largest_bytes
        for name in retry_bytes.keys() & self._listening:
            self._link.client.unsubscribe(name)
            self._listening.remove(name)
        self._heard.clear()
        taken = [message for message in acknowledged if self._is_vouched_for(message)]
        for message in taken:
            if message.topic in self.proofs:
                self.proofs[message.topic].remaining -= 1
        self.proofs = {name: proof for name, proof in self.proofs.items() if proof.remaining > 0}
        return Verdict(taken, retry_bytes)
