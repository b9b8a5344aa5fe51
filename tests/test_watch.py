import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from support import eventually, get, kept, reefcast

from reefcast.core.variables import FORECAST_VARIABLES
from reefcast_shore.settings import WatchConfig, Webhook
from reefcast_shore.watch import watching


@pytest.fixture
def shore(rig, phone, tmp_path):
    config = WatchConfig(state=str(tmp_path / "shore"), port=0, mqtt=rig.config.mqtt, webhook=Webhook(url=phone.url))

    @contextmanager
    def running():
        with watching(config, lambda: rig.clock.true_s) as (address, subscriber):
            eventually(lambda: subscriber.error is None)
            yield address

    return running


def test_every_observation_is_kept_ashore_once_even_while_watch_is_away(rig, shore, heard, tmp_path):
    with shore() as address:
        rig.run(3)
        eventually(lambda: len(kept(address, "demo", "ph")) == 3)
    rig.run(5)
    heard.client.publish("reefcast/demo/observation", json.dumps(heard.of("observation")[0]), qos=1).wait_for_publish()
    with shore() as address:
        eventually(lambda: len(kept(address, "demo", "ph")) == 8)
    (tmp_path / "watch.toml").write_text('state = "shore"')
    reefcast("watch", "--config", tmp_path / "watch.toml", "--export", "demo", "--out", tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")[list(FORECAST_VARIABLES)], rig.values[:8])


def test_the_test_command_reaches_the_phone_or_says_why_not(phone, broker, tmp_path):
    (tmp_path / "watch.toml").write_text(f'[mqtt]\nport = {broker.port}\n[webhook]\nurl = "{phone.url}"')
    phone.answer = lambda notice: 503
    problem = reefcast("watch", "--config", tmp_path / "watch.toml", "--test-webhook", ok=False)
    assert "answered 503" in problem and "/topic" not in problem
    phone.answer = lambda notice: 200
    assert "accepted the login" in reefcast("watch", "--config", tmp_path / "watch.toml", "--test-webhook")
    assert phone.titled("test")
    broker.__exit__()
    assert "no alarm can arrive" in reefcast("watch", "--config", tmp_path / "watch.toml", "--test-webhook")


def test_bad_messages_and_foreign_hosts_disturb_nothing(rig, shore, heard):
    with shore() as address:
        rig.run(1)
        other = json.dumps(eventually(lambda: heard.of("health"))[0])
        bad = [("demo/health", payload) for payload in (b"\xff", b"[" * 99999, b'{"buoy": 1}', bytes(300_000))]
        bad += [("demo/status", b"?"), ("<b>/status", b"online"), ("spoof/health", other)]
        bad += [("demo/observation", json.dumps(heard.of("observation")[0] | {"revision": 2**63}))]
        bad += [("demo/health", json.dumps(json.loads(other) | {"time": "9999-12-31T23:59:59-10:00"}))]
        for topic, payload in bad:
            heard.client.publish(f"reefcast/{topic}", payload, qos=1)
        eventually(lambda: get(address, "/api/fleet")["ignored"] == len(bad))
        assert [(buoy["name"], bool(buoy["figures"])) for buoy in get(address, "/api/fleet")["buoys"]] == [
            ("demo", True)
        ]
        assert get(address, "/", Host="rebound.example") == 403 and get(address, "/../pyproject.toml") == 404
