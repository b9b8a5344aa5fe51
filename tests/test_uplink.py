import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import trustme
from support import REEFCAST, ROOT, Mosquitto, Subscriber, config_text, eventually, free_port, process, tool

from reefcast.core.reading import new_id
from reefcast.mqtt_settings import Mqtt
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.publisher import MqttPublisher


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, "buoy1", 1 << 30)


def queue(store, kind, *numbers):
    store.commit(messages=[Outgoing(new_id(), f"reefcast/buoy1/{kind}", b"%d" % number) for number in numbers])


@contextmanager
def delivering(store, mqtt, **changes):
    publisher = MqttPublisher(msgspec.structs.replace(mqtt, **changes), "buoy1", store)
    publisher.start()
    try:
        yield publisher
    finally:
        publisher.stop()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_after_an_outage_the_newest_goes_first_and_stays_retained(store, broker, heard, protocol):
    queue(store, "observation", *range(100))
    queue(store, "alert", 0, 1)
    with delivering(store, broker.mqtt, protocol=protocol):
        eventually(lambda: len(heard.of("observation")) == 100 and not store.backlog())
    assert [each for each in heard.received if "probe" not in each[0]][1:3] == [
        ("reefcast/buoy1/alert", b"1"),
        ("reefcast/buoy1/observation", b"99"),
    ]
    assert heard.of("observation") == [99, *range(99)]
    with Subscriber(broker.port) as newcomer:
        assert eventually(lambda: newcomer.of("observation")) == [99] and eventually(lambda: newcomer.of("alert")) == [
            1
        ]


def test_a_refused_message_is_kept_and_blocks_no_other(store, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite reefcast/+/observation\ntopic write reefcast/+/status\n")
    queue(store, "alert", *range(40))
    queue(store, "observation", *range(40))
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker,
        delivering(store, broker.mqtt) as publisher,
    ):
        eventually(lambda: store.backlog() == 40)
        assert "refused reefcast/buoy1/alert (Not authorized)" in publisher.error
        assert {message.topic for message in store.waiting(99, [])} == {"reefcast/buoy1/alert"}


def test_a_connection_that_dies_silently_is_noticed(store, broker):
    with delivering(store, broker.mqtt, keepalive_s=1) as publisher:
        queue(store, "observation", 1)
        eventually(lambda: not store.backlog())
        broker.process.send_signal(signal.SIGSTOP)
        try:
            queue(store, "observation", 2)
            eventually(lambda: publisher.error)
            assert store.backlog() == 1
        finally:
            broker.process.send_signal(signal.SIGCONT)
        eventually(lambda: not store.backlog() and not publisher.error)


def test_sigterm_does_not_wait_for_a_broker_that_never_answers(rig):
    with socket.create_server(("127.0.0.1", 0)) as server, rig.sonde:
        rig.set(mqtt=Mqtt(host="127.0.0.1", port=server.getsockname()[1]))
        rig.config_file.write_text(config_text(rig.config))
        with (
            process([*REEFCAST, "run", "--config", rig.config_file]) as daemon,
            server.accept()[0] as connection,
        ):
            connection.recv(999)
            connection.sendall(b"\x20\x03\x00\x00\x00")  # CONNACK, and then nothing
            assert connection.recv(999)[0] >> 4 == 8  # SUBSCRIBE
            eventually(rig.readings)
            daemon.terminate()
            assert daemon.wait(30) == 0
    assert any(m.topic.endswith("observation") for m in Store(rig.config.state_folder, "demo", 1 << 30).waiting(9, []))


def certify(authority, folder, name, **validity):
    certificate = authority.issue_cert("localhost", **validity)
    certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
    certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    authority.cert_pem.write_to_path(folder / "ca.crt")


def test_a_certificate_from_tomorrow_blames_the_clock_and_mends_itself(store, tmp_path):
    authority = trustme.CA()
    certify(authority, tmp_path, "buoy")
    certify(authority, tmp_path, "broker", not_before=datetime.now(UTC) + timedelta(days=1))
    files = "".join(
        f"{key} {tmp_path}/{name}\n"
        for key, name in (("cafile", "ca.crt"), ("certfile", "broker.crt"), ("keyfile", "broker.key"))
    )
    broker = Mosquitto(tmp_path, f"{files}require_certificate true\nallow_anonymous true")
    mqtt = Mqtt(port=broker.port, tls=True, ca_file="ca.crt", cert_file="buoy.crt", key_file="buoy.key").relative_to(
        tmp_path
    )
    queue(store, "observation", *range(50))
    with delivering(store, mqtt) as publisher:
        with broker:
            eventually(lambda: re.search("certificate is not yet valid.*; check the clock", publisher.error or ""))
            assert store.backlog() == 50
        certify(authority, tmp_path, "broker")
        with broker:
            eventually(lambda: not store.backlog())
    with broker, delivering(store, mqtt, ca_file=None) as publisher:
        eventually(lambda: "check `ca_file`" in (publisher.error or ""))


def test_the_example_broker_keeps_a_buoy_to_its_own_topics(store, tmp_path, monkeypatch, caplog):
    (tmp_path / "certs").mkdir()
    certify(trustme.CA(), tmp_path / "certs", "broker")
    (tmp_path / "reefcast.passwd").touch(0o600)
    for user in ("buoy1", "watch"):
        subprocess.run([tool("mosquitto_passwd"), "-b", tmp_path / "reefcast.passwd", user, "s3cret"], check=True)
    (tmp_path / "reefcast.acl").write_text((ROOT / "deploy/mosquitto/reefcast.acl").read_text())
    plain = free_port()
    secure = free_port()
    example = (ROOT / "deploy/mosquitto/reefcast.conf").read_text().replace("/etc/mosquitto", str(tmp_path))
    example = example.replace("listener 1883", f"listener {plain}").replace(
        "listener 8883", f"listener {secure} 127.0.0.1"
    )
    mqtt = Mqtt(port=secure, tls=True, ca_file=str(tmp_path / "certs/ca.crt"), username="buoy1")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "mqtt-password").write_text("wr0ng\n")
    queue(store, "observation", 1)
    store.commit(messages=[Outgoing(new_id(), "reefcast/buoy2/observation", b"2")])
    with (
        Mosquitto(tmp_path, example),
        Subscriber(plain, login=("watch", "s3cret")) as watch,
        delivering(store, mqtt) as publisher,
    ):
        eventually(lambda: "refused the connection" in (publisher.error or ""))
        (tmp_path / "mqtt-password").write_text("s3cret\n")
        eventually(lambda: "refused reefcast/buoy2" in publisher.error)
        assert eventually(lambda: watch.of("observation")) == [1]
    assert "wr0ng" not in caplog.text and "s3cret" not in caplog.text
