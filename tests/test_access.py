"""The login, what the page withholds without one, and HTTPS through a real Caddy."""

import os
from urllib.parse import urlsplit

import pytest
import requests
import trustme
from playwright.sync_api import expect
from support import ROOT, eventually, free_port, get, listening, process, reefcast, tool

PASSWORD = "low tide at six"
POSITIONS = {"north": (37.21234, -76.39876)}
PATHS = [
    "",
    "static/app.js",
    "api/fleet",
    "api/buoy/north",
    "api/buoy/north/charts",
    "api/buoy/north/charts?from=1783000000&to=1784000000",
]
PATHS += [f"api/buoy/north/{table}.csv" for table in ("hourly", "readings", "alerts", "forecasts")]


@pytest.fixture
def in_alarm(farm):
    """With a logger that also sends its position, and a rule on that."""
    adrift = 'name = "adrift"\nmessage = "Adrift"\nwhen = [{ variable = "latitude", above = 37 }]'
    farm.configure('"temperature", "salinity", "do_mgl", "latitude", "gps_lon"', more=f"[[alerts.rule]]\n{adrift}")
    farm.water = lambda minute: {"do_mgl": 1.0, "latitude": 37.21234, "gps_lon": -76.39876}
    farm.run(0.2)
    return farm


def lock(farm, password=PASSWORD, **settings):
    (farm.folder / "password").write_text(f"\ufeff{password}\r\n")
    farm.restart_watch(password_file=str(farm.folder / "password"), positions=POSITIONS, **settings)


def log_in(address, password=PASSWORD, **headers):
    browser = requests.Session()
    answer = browser.post(address, {"name": "grower", "password": password}, headers=headers)
    return browser, answer.status_code


def test_with_a_password_everything_needs_a_login_which_outlasts_a_restart_but_not_a_new_password(in_alarm):
    port = free_port()
    lock(in_alarm, port=port)
    address = in_alarm.address
    stranger, status = log_in(address, "high tide")
    assert status == 401 and {stranger.get(address + path).status_code for path in [*PATHS, "api/buoy/x"]} == {401}
    assert stranger.post(f"{address}api/buoy/north/acknowledge", json={"alarms": []}).status_code == 401
    browser, _ = log_in(address)
    assert {browser.get(address + path).status_code for path in PATHS} == {200}
    as_another_sites_form = browser.post(f"{address}api/buoy/north/acknowledge", '{"alarms": []}')
    assert as_another_sites_form.status_code == 415
    lock(in_alarm, port=port)
    eventually(lambda: "37.21234, -76.39876" in browser.get(f"{address}api/buoy/north").text)
    lock(in_alarm, "another password", port=port)
    assert browser.get(f"{address}api/fleet").status_code == 401


@pytest.mark.parametrize("listen", ["127.0.0.1", "127.0.0.2"])
def test_without_one_the_page_changes_nothing_and_shows_no_position(in_alarm, listen):
    in_alarm.restart_watch(positions=POSITIONS, listen=listen)
    address = in_alarm.address
    eventually(lambda: in_alarm.page()["details"])
    answers = [requests.get(address + path) for path in PATHS]
    assert {answer.status_code for answer in answers} == {200}
    assert not any(digits in answer.text for answer in answers for digits in ("37.2", "76.4", "76.39"))
    alarms = in_alarm.card()["alerts"][0]["unanswered"]
    assert requests.post(f"{address}api/buoy/north/acknowledge", json={"alarms": alarms}).status_code == 403
    assert in_alarm.card()["alerts"][0]["unanswered"] == alarms


def test_guessing_is_slowed_for_the_guesser_alone(farm):
    lock(farm)
    guesser = {"X-Forwarded-For": "192.0.2.1"}
    statuses = [log_in(farm.address, f"guess {count}", **guesser)[1] for count in range(11)]
    assert statuses == [401] * 10 + [429] and log_in(farm.address, **guesser)[1] == 429
    assert log_in(farm.address, **{"X-Forwarded-For": "192.0.2.2"})[1] == 200


@pytest.mark.parametrize("password", ["", "\n", "short", "two\nlines of it"])
def test_a_weak_or_empty_password_file_never_opens_the_page(tmp_path, password):
    (tmp_path / "password").write_text(password)
    (tmp_path / "watch.toml").write_text(f'port = 0\npassword_file = "password"\n[mqtt]\nport = {free_port()}')
    assert "8 or more characters" in reefcast("watch", "--config", tmp_path / "watch.toml", ok=False, timeout=60)


@pytest.mark.parametrize("query", ["from=5&to=4", "from=x&to=9", "from=0", "from=0&to=8000000000"])
def test_an_impossible_period_is_refused(in_alarm, query):
    assert get(in_alarm.address, f"/api/buoy/north/charts?{query}") == 400


@pytest.mark.xdist_group("browser")
@pytest.mark.slow
def test_a_phone_away_from_the_farm_follows_a_link_logs_in_and_acknowledges_over_https(in_alarm, browser):
    farm = in_alarm
    lock(farm)
    authority = trustme.CA()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(farm.folder / "site.pem")
    authority.cert_pem.write_to_path(farm.folder / "authority.pem")
    port = free_port()
    site = f"https://localhost:{port} {{\nbind 127.0.0.1\ntls site.pem site.pem"
    shipped = (ROOT / "deploy/Caddyfile").read_text().replace("shore.example.org {", site)
    local_only = "{\nadmin off\nauto_https off\nocsp_stapling off\n}\n"
    (farm.folder / "Caddyfile").write_text(
        local_only + shipped.replace("127.0.0.1:8080", urlsplit(farm.address).netloc)
    )
    home = os.environ | dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(farm.folder))
    with process([tool("caddy"), "run"], cwd=farm.folder, env=home):
        eventually(lambda: listening(port))
        address = f"https://localhost:{port}/"
        assert requests.get(f"{address}api/fleet", verify=farm.folder / "authority.pem").status_code == 401
        page = browser.new_page(viewport={"width": 390, "height": 800}, ignore_https_errors=True)
        page.goto(f"{address}#north")
        page.get_by_label("Your name").fill("<i>grower")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator(".alerts")).to_contain_text("Acknowledged by <i>grower")
        expect(page.locator(".happenings")).to_contain_text("acknowledged by <i>grower")
        expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
        (cookie,) = page.context.cookies()
        assert cookie["secure"] and cookie["httpOnly"]
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
        page.close()
