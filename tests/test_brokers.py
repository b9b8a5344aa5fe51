"""Brokers as they really are: Mosquitto under its less usual settings, and stand-ins for what only others do."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from support import Mosquitto, Rig, Subscriber, config_text, eventually, get, reefcast, tool
from test_uplink import delivering, queue

from reefcast.broker import BrokerError, connect, new_client
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Store
from reefcast_shore.settings import WatchConfig
from reefcast_shore.watch import watching

CONNECT = 1
PUBLISH = 3
SUBSCRIBE = 8


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, "buoy1", 1 << 30)


def packets(connection):
    """The type and body of each MQTT packet."""
    stream = connection.makefile("rb")
    while first := stream.read(1):
        length = 0
        shift = 0
        more = True
        while more:
            (byte,) = stream.read(1)
            length = length | (byte & 127) << shift
            shift = shift + 7
            more = byte > 127
        yield first[0] >> 4, stream.read(length)


@contextmanager
def stand_in(serve):
    """Calls `serve` with each connection."""

    def accept():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection, suppress(ConnectionError):
                    serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield Mqtt(host="127.0.0.1", port=server.getsockname()[1])
        server.shutdown(socket.SHUT_RDWR)


def id_and_payload(publish):
    start = 2 + int.from_bytes(publish[:2])
    return publish[start : start + 2], publish[start + 3 :]


def test_a_broker_that_allows_ten_in_flight_gets_no_more(store):
    """As HiveMQ: it acknowledges in its own time, and disconnects a client that goes over."""
    taken = []
    most = []

    def serve(connection):
        waiting = []
        timer = threading.Timer(0, lambda: None)

        def acknowledge():
            batch = list(waiting)
            waiting[:] = []
            taken.extend(payload for _, payload in batch)
            connection.sendall(b"".join(b"\x40\x02" + packet_id for packet_id, _ in batch))

        for kind, body in packets(connection):
            if kind == CONNECT:
                connection.sendall(b"\x20\x06\x00\x00\x03\x21\x00\x0a")
            elif kind == PUBLISH:
                timer.cancel()
                waiting.append(id_and_payload(body))
                most.append(len(waiting))
                if len(waiting) > 10:
                    return connection.sendall(b"\xe0\x01\x93")
                timer = threading.Timer(0.1, acknowledge)
                timer.start()

    queue(store, "observation", *range(40))
    with stand_in(serve) as mqtt, delivering(store, mqtt):
        eventually(lambda: not store.backlog(), 20)
    assert max(most) == 10 and {int(payload) for payload in taken if payload != b"online"} == set(range(40))


def test_acknowledgements_that_came_before_a_drop_count(store):
    taken = []

    def serve(connection):
        for number, (kind, body) in enumerate(packets(connection)):
            if kind == CONNECT:
                connection.sendall(b"\x20\x03\x00\x00\x00")
            elif number <= 5:
                packet_id, payload = id_and_payload(body)
                taken.append(payload)
                connection.sendall(b"\x40\x02" + packet_id + (b"\xe0\x01\x97" if number == 5 else b""))

    queue(store, "observation", *range(12))
    with stand_in(serve) as mqtt, delivering(store, mqtt) as publisher:
        eventually(lambda: "Quota exceeded" in (publisher.error or ""), 20)
        eventually(lambda: not store.backlog(), 20)
    assert sorted(int(payload) for payload in taken if payload != b"online") == list(range(12))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize("limit", ["max_packet_size 1000", "message_size_limit 1000"])
@pytest.mark.parametrize("kind", ["alert", "observation"])
def test_a_message_over_the_brokers_size_limit_is_kept_and_blocks_no_other(store, tmp_path, protocol, limit, kind):
    queue(store, kind, 1)
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\n{limit}") as broker,
        Subscriber(broker.port) as heard,
        delivering(store, broker.mqtt, protocol=protocol) as publisher,
    ):
        eventually(lambda: not store.backlog())  # so a small one on its topic has been taken
        queue(store, kind, 10**2000)
        queue(store, "observation", *range(30))
        publisher.wake()
        eventually(lambda: store.backlog() == 1 and "limit" in (publisher.error or ""), 30)
        eventually(lambda: set(heard.of("observation")) == set(range(30)))


def test_a_network_that_keeps_dropping_is_not_taken_for_a_size_limit(store):
    connections = []

    def serve(connection):
        connections.append(connection)
        for kind, body in packets(connection):
            if kind == CONNECT:
                connection.sendall(b"\x20\x03\x00\x00\x00")
                continue
            packet_id, payload = id_and_payload(body)
            if payload != b"online" and len(connections) <= 4:
                return
            connection.sendall(b"\x40\x02" + packet_id)

    queue(store, "observation", *range(5))
    with stand_in(serve) as mqtt, delivering(store, mqtt):
        eventually(lambda: not store.backlog(), 30)


def with_rules(folder, rules):
    (folder / "acl").write_text(rules)
    return Mosquitto(folder, f"allow_anonymous true\nacl_file {folder}/acl")


@pytest.mark.parametrize("rules", ["topic read #", "topic readwrite #\ntopic deny reefcast/buoy1/observation"])
def test_under_mqtt_3_what_the_broker_discards_is_kept_until_it_is_taken(store, tmp_path, rules):
    queue(store, "observation", *range(50))
    with with_rules(tmp_path, rules) as broker, delivering(store, broker.mqtt, protocol="3.1.1") as publisher:
        eventually(lambda: not store.unsent() and "read and write reefcast/buoy1/#" in (publisher.error or ""))
    assert store.backlog() == 50
    with (
        with_rules(tmp_path, "topic readwrite #") as broker,
        Subscriber(broker.port) as heard,
        delivering(store, broker.mqtt, protocol="3.1.1") as publisher,
    ):
        queue(store, "observation", 50)
        eventually(lambda: sorted(heard.of("observation")) == list(range(51)) and not store.backlog())
        assert publisher.error is None


@pytest.mark.slow
def test_under_mqtt_3_and_a_write_only_rule_nothing_is_sent_twice(store, tmp_path):
    rules = "topic write reefcast/buoy1/#\nuser watch\ntopic read #"
    with with_rules(tmp_path, rules) as broker, Subscriber(broker.port, login=("watch", "")) as heard:
        for first in (0, 40):
            queue(store, "observation", *range(first, first + 40))
            with delivering(store, broker.mqtt, protocol="3.1.1"):
                eventually(lambda: not store.unsent())
        eventually(lambda: sorted(heard.of("observation")) == list(range(80)))


def test_under_mqtt_3_a_proven_topic_is_not_heard_back_on_each_connection(store, tmp_path):
    with Mosquitto(tmp_path, f"allow_anonymous true\nlog_type all\nlog_dest file {tmp_path}/log") as broker:
        for number in range(4):
            queue(store, "forecast", number)
            with delivering(store, broker.mqtt, protocol="3.1.1"):
                eventually(lambda: not store.backlog())
    echoes = [line for line in (tmp_path / "log").read_text().splitlines() if "Sending PUBLISH" in line]
    assert sum("/forecast" in line for line in echoes) == 1 and sum("/probe" in line for line in echoes) == 4


@pytest.mark.parametrize(
    ("protocol", "settings", "rules", "works", "words"),
    [
        ("5", "retain_available false", "readwrite", True, "retains nothing"),
        ("3.1.1", "retain_available false", "readwrite", False, "allows retained messages"),
        ("5", "message_size_limit 2000", "readwrite", False, "size limit"),
        ("3.1.1", "message_size_limit 2000", "readwrite", False, "size limit"),
        ("3.1.1", "max_packet_size 2000", "readwrite", False, "size limit"),
        ("5", "max_qos 0", "readwrite", False, "allow QoS 1"),
        ("5", "", "read", False, "Not authorized"),
        ("3.1.1", "", "read", False, "read and write reefcast/demo/#"),
        ("3.1.1", "", "readwrite", True, "accepted"),
    ],
)
def test_probe_passes_only_where_the_daemon_delivers(tmp_path, protocol, settings, rules, works, words):
    (tmp_path / "acl").write_text(f"topic {rules} #")
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl\n{settings}") as broker:
        rig = Rig(tmp_path, Mqtt(host="127.0.0.1", port=broker.port, protocol=protocol))
        rig.config_file.write_text(config_text(rig.config).replace("[mqtt]", f'[mqtt]\nprotocol = "{protocol}"'))
        with rig.sonde:
            assert words in reefcast("probe", "--config", rig.config_file, ok=works)
        if works:
            with Subscriber(broker.port) as heard:
                rig.run(2)
                eventually(lambda: len(heard.of("observation")) == 2)


@pytest.mark.slow
def test_connecting_waits_longer_than_five_seconds():
    """The kernel leaves a connection unanswered while the listener's queue is full."""

    def answer_late():
        time.sleep(6)
        server.accept()
        connection = server.accept()[0]
        connection.recv(999)
        connection.sendall(b"\x20\x03\x00\x00\x00")
        time.sleep(1)

    with socket.create_server(("127.0.0.1", 0), backlog=0) as server, socket.create_connection(server.getsockname()):
        threading.Thread(target=answer_late, daemon=True).start()
        mqtt = Mqtt(host="127.0.0.1", port=server.getsockname()[1])
        assert not connect(new_client(mqtt, "late"), mqtt).session_present


def test_an_authority_without_key_usage_is_explained(tmp_path):
    def certify(name, *options):
        command = f"req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name}".split()
        subprocess.run([tool("openssl"), *command, *options], cwd=tmp_path, check=True, capture_output=True)

    for remedy in ([], ["-addext", "keyUsage=critical,keyCertSign"]):
        certify("ca", *remedy)
        leaf = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
        certify("localhost", "-CA", "ca.crt", "-CAkey", "ca.key", *leaf)
        files = f"certfile {tmp_path}/localhost.crt\nkeyfile {tmp_path}/localhost.key"
        with Mosquitto(tmp_path, f"{files}\nallow_anonymous true") as broker:
            mqtt = Mqtt(port=broker.port, tls=True, ca_file=str(tmp_path / "ca.crt"))
            if remedy:
                assert connect(new_client(mqtt, "b"), mqtt).retains
            else:
                with pytest.raises(BrokerError, match=r"Python 3\.13.*keyUsage=critical,keyCertSign"):
                    connect(new_client(mqtt, "b"), mqtt)


def filters_in(subscribe):
    filters = []
    rest = subscribe[3:]
    while rest:
        end = 2 + int.from_bytes(rest[:2])
        filters = [*filters, rest[2:end].decode()]
        rest = rest[end + 1 :]
    return filters


def published(topic, payload):
    body = len(topic).to_bytes(2) + topic.encode() + b"\x00" + payload
    return b"\x30" + bytes([len(body)]) + body


def test_watch_says_when_its_subscription_is_refused(tmp_path):
    def serve(connection):
        for kind, body in packets(connection):
            if kind == CONNECT:
                connection.sendall(b"\x20\x03\x00\x00\x00")
            elif kind == SUBSCRIBE:
                codes = bytes(0x87 if name.endswith("alert") else 0 for name in filters_in(body))
                connection.sendall(b"\x90" + bytes([3 + len(codes)]) + body[:2] + b"\x00" + codes)

    with stand_in(serve) as mqtt, watching(WatchConfig(state=str(tmp_path), port=0, mqtt=mqtt), time.time) as (page, _):
        eventually(lambda: "refuses to send reefcast/+/alert (Not authorized)" in json.dumps(get(page, "/api/fleet")))


def test_watch_asks_for_retained_messages_as_aws_iot_needs(tmp_path):
    """By exact topics, eight to a request."""
    requests = []

    def serve(connection):
        for kind, body in packets(connection):
            if kind == CONNECT:
                connection.sendall(b"\x20\x03\x00\x00\x00")
                connection.sendall(b"".join(published(f"reefcast/b{n}/status", b"online") for n in range(30)))
            elif kind == SUBSCRIBE:
                requests.append(filters_in(body))

    with stand_in(serve) as mqtt, watching(WatchConfig(state=str(tmp_path), port=0, mqtt=mqtt), time.time):
        wanted = {f"reefcast/b{n}/{kind}" for n in range(30) for kind in ("alert", "health")}
        eventually(lambda: wanted <= {name for request in requests for name in request})
    assert max(map(len, requests)) == 8
