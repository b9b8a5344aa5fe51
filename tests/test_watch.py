import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support import eventually, get, publish_fleet, reefcast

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
        eventually(lambda: (found := get(address, "/api/buoy/demo")) != 404 and len(found["observations"]) == 3)
    rig.run(5)
    heard.client.publish("reefcast/demo/observation", json.dumps(heard.of("observation")[0]), qos=1).wait_for_publish()
    with shore() as address:
        eventually(lambda: (found := get(address, "/api/buoy/demo")) != 404 and len(found["observations"]) == 8)
    (tmp_path / "watch.toml").write_text('state = "shore"')
    reefcast("watch", "--config", tmp_path / "watch.toml", "--export", "demo", "--out", tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")[list(FORECAST_VARIABLES)], rig.values[:8])


def test_the_test_command_reaches_the_phone_or_says_why_not(phone, tmp_path):
    (tmp_path / "watch.toml").write_text(f'[webhook]\nurl = "{phone.url}"')
    phone.answer = lambda notice: 503
    problem = reefcast("watch", "--config", tmp_path / "watch.toml", "--test-webhook", ok=False)
    assert "answered 503" in problem and "/topic" not in problem
    phone.answer = lambda notice: 200
    reefcast("watch", "--config", tmp_path / "watch.toml", "--test-webhook")
    assert phone.titled("test")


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
        assert [(buoy["name"], bool(buoy["latest"])) for buoy in get(address, "/api/fleet")["buoys"]] == [
            ("demo", True)
        ]
        assert get(address, "/", Host="rebound.example") == 403 and get(address, "/../pyproject.toml") == 404


@pytest.mark.xdist_group("browser")
def test_the_page_on_a_phone_is_complete_from_retained_messages(rig, shore, heard, browser):
    rig.values[50, 0] = 44
    rig.run(56)
    eventually(lambda: len(heard.of("forecast")) == 45)
    report = max(heard.of("alert"), key=lambda report: report["sequence"])
    report["sequence"] += 100
    report["active"] = [
        {
            "name": "a",
            "basis": "observed",
            "severity": "watch",
            "message": "<img src=x onerror=alert(1)>",
            "since": report["time"],
        }
    ]
    heard.client.publish("reefcast/demo/alert", json.dumps(report), qos=1, retain=True).wait_for_publish()
    page = browser.new_page(viewport={"width": 390, "height": 800}, timezone_id="America/New_York", locale="en-US")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    expect.set_options(timeout=30_000)
    with shore() as address:
        page.goto(address)
        page.get_by_role("link", name="demo").click()
        expect(page.locator(".chart .band")).to_have_count(7)
        expect(page.get_by_text("forecast of Sun, Jul 12, 3:00 AM")).to_be_visible()
        expect(page.get_by_text("<img src=x")).to_be_visible()
        low = max(heard.of("forecast"), key=lambda forecast: forecast["issued_at"])["variables"]["do_mgl"]["low"]
        expect(page.locator(".chart").first).to_contain_text(f"Forecast low {low['value']:.1f} mg/L")
        assert page.locator(".threshold").count() >= 1 and page.locator(".flag4").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_label("°F and feet").check()
        expect(page.locator("h2", has_text="Temperature")).to_contain_text(f"{rig.values[55, 0] * 1.8 + 32:.1f} °F")
        rig.clock.advance(3 * 3600)
        expect(page.get_by_text("Stale: last heard 4 h ago")).to_be_visible()
    expect(page.get_by_text("Cannot reach reefcast watch")).to_be_visible()
    assert all(url.startswith(address) for url in requests)


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_a_thousand_buoys_show_worst_first(rig, shore, heard, browser):
    rig.run(12)
    publish_fleet(heard, 1000)
    with shore() as address:
        eventually(
            lambda: (
                sum(
                    b["lowest_oxygen"] is not None and b["state"] != "silent"
                    for b in get(address, "/api/fleet")["buoys"]
                )
                == 1001
            )
        )
        eventually(lambda: sum(b["state"] == "alarm" for b in get(address, "/api/fleet")["buoys"]) == 10)
        page = browser.new_page()
        page.goto(address)
        expect(page.locator("a.card")).to_have_count(1001)
        assert page.locator("a.card .badge").all_text_contents()[:11] == ["Alarm"] * 10 + ["Watch"]
