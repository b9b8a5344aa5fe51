"""Who is told what, through a real ntfy server and a real SMTP server. The water is synthetic."""

import io
import logging
import math
import socket

import pytest
import requests
from farm import START_S
from msgspec.structs import replace
from post_box import MailServer, Ntfy
from support import eventually, free_port, get, reefcast

from reefcast.errors import UserError
from reefcast_shore.settings import Recipient, Webhook, load_watch_config

HYPOXIA = "north: Oxygen below 2 mg/L, at 1 mg/L"
STILL = "north: Still: Oxygen below 2 mg/L, at 1 mg/L"
STANDING = "north: Standing: Oxygen below 2 mg/L, at 1 mg/L"
UNANSWERED = "north: Unanswered: Oxygen below 2 mg/L, at 1 mg/L"


@pytest.fixture
def ntfy(tmp_path):
    with Ntfy(tmp_path) as server:
        yield server


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server


@pytest.fixture
def on_call(farm, ntfy):
    """A grower who asks for repeats, and a partner who hears only what the grower leaves unanswered."""
    (farm.folder / "password").write_text("low tide at six\n")
    people = [
        Recipient(name="grower", urls=[ntfy.url("grower")], repeat_after_minutes=5, escalate_to="partner"),
        Recipient(name="partner", urls=[ntfy.url("partner")], severities=[]),
    ]
    settings = {"recipient": people, "password_file": str(farm.folder / "password"), "page_url": "https://farm.example"}
    farm.restart_watch(**settings)
    farm.configure(top="sample_minutes = 1")
    return settings


def hypoxic_from(start, end=1e9):
    return lambda minute: {"do_mgl": 1.0} if start <= minute < end else {}


def acknowledge(farm, alarms=None):
    with requests.Session() as browser:
        browser.post(farm.address, {"name": "grower", "password": "low tide at six"})
        lines = browser.get(f"{farm.address}api/buoy/north").json()["buoy"]["alerts"]
        alarms = alarms or lines[0]["unanswered"]
        browser.post(f"{farm.address}api/buoy/north/acknowledge", json={"alarms": alarms}).raise_for_status()
    return alarms


def wait(farm, minutes):
    farm.pass_minutes(minutes)
    farm.let_shore_tick()


def test_each_person_hears_of_their_own_buoys_and_severities_in_their_own_zone_and_units(farm, ntfy, mail):
    farm.restart_watch(
        recipient=[
            Recipient(name="a", urls=[ntfy.url("a"), mail.url("a@farm.example")], units="us", time_zone="US/Hawaii"),
            Recipient(name="b", urls=[ntfy.url("b")], severities=["alarm"], time_zone="Asia/Kolkata"),
            Recipient(name="c", urls=[ntfy.url("c")], buoys=["south"]),
        ]
    )
    farm.configure(more='[alerts]\npresets = ["eastern_oyster"]')
    farm.water = lambda minute: {"temperature": 32.5 + minute / 600, "do_mgl": 1.0 if minute >= 180 else 8}
    farm.run(3.2)
    heat, hypoxia = ntfy.messages("a")
    assert (heat["title"], heat["priority"]) == ("north: Water above 89.6 °F, at 90.86 °F", 4)
    assert "at Thu 09 Jul 16:00 HST" in heat["message"] and "°C" not in heat["message"] and "icon" not in heat
    assert (hypoxia["title"], hypoxia["priority"]) == (HYPOXIA, 5)
    assert [each["Subject"] for each in mail.mails] == [heat["title"], HYPOXIA] and mail.mails[0][
        "To"
    ] == "a@farm.example"
    (only,) = ntfy.messages("b")
    assert only["title"] == HYPOXIA and "Fri 10 Jul 08:30 IST" in only["message"]
    assert ntfy.messages("c") == [] and "south, which has never been heard" in farm.page()["problems"][0]
    assert [title for _, title in farm.told()] == ["Water above 32 C, at 32.7 C", HYPOXIA.removeprefix("north: ")]


def test_the_webhook_reaches_a_real_ntfy_server(farm, ntfy):
    farm.restart_watch(webhook=Webhook(url=f"http://127.0.0.1:{ntfy.port}/hook"))
    farm.water = hypoxic_from(0)
    farm.run(0.2)
    assert [(each["title"], each["priority"]) for each in ntfy.messages("hook")] == [(HYPOXIA, 5)]


def test_a_rules_own_words_stay_text_in_a_mail(farm, mail):
    farm.restart_watch(recipient=[Recipient(name="a", urls=[mail.url("a@farm.example")])])
    rule = 'name = "own"\nmessage = "<b>Low</b>\\nBcc: x@farm.example"\nwhen = [{ variable = "salinity", below = 99 }]'
    farm.configure(more=f"[[alerts.rule]]\n{rule}")
    farm.run(0.2)
    (sent,) = mail.mails
    body = sent.get_body(["html", "plain"])
    assert sent["Bcc"] is None and sent["Subject"].startswith("north: <b>Low</b> Bcc:")
    assert ("&lt;b&gt;Low" if body.get_content_subtype() == "html" else "<b>Low") in body.get_content()


@pytest.mark.slow
def test_an_alarm_repeats_further_and_further_apart_and_then_goes_to_the_second_person(farm, ntfy, on_call):
    farm.water = hypoxic_from(0)
    farm.run(1 / 60)
    minutes = {}
    for step in (3, 1, 9, 1, 19, 1, 19, 1, 60):
        wait(farm, step)
        minutes.setdefault(len(ntfy.titles("grower") + ntfy.titles("partner")), farm.minute)
        if farm.minute == 15:
            farm.restart_watch(**on_call)
    assert minutes == {1: 4, 2: 5, 3: 15, 4: 35, 5: 55}
    assert ntfy.titles("grower") == [HYPOXIA, STILL, STILL, STILL] and ntfy.titles("partner") == [UNANSWERED]
    passed_on = ntfy.messages("partner")[0]
    assert "grower has not acknowledged this in 55 min" in passed_on["message"] and passed_on["priority"] == 5
    assert passed_on["message"].endswith("https://farm.example/#north") and len(farm.phone.notices) == 1
    farm.water = lambda minute: {}
    farm.configure()
    farm.run(2)
    assert ntfy.titles("partner") == [UNANSWERED, "north: Ended: Oxygen below 2 mg/L"]


def person(ntfy, name, **settings):
    return Recipient(name=name, urls=[ntfy.url(name)], **settings)


def test_whoever_a_standing_alarm_comes_to_concern_is_told_of_it_once_and_then_chased(farm, ntfy):
    farm.restart_watch(recipient=[person(ntfy, "moved", buoys=["south"]), person(ntfy, "old")])
    farm.configure(top="sample_minutes = 1")
    farm.water = hypoxic_from(0)
    farm.run(1 / 60)
    people = [
        person(ntfy, "old", repeat_after_minutes=5),
        person(ntfy, "moved"),
        person(ntfy, "new", repeat_after_minutes=5),
        person(ntfy, "calm", severities=["watch"]),
        person(ntfy, "elsewhere", buoys=["south"]),
    ]
    farm.restart_watch(recipient=people)  # and at once again, before it has told anyone
    farm.restart_watch(recipient=people)
    eventually(lambda: ntfy.titles("new"))
    farm.settle()
    farm.restart_watch(recipient=people)
    wait(farm, 5)
    eventually(lambda: STILL in ntfy.titles("new") and STILL in ntfy.titles("old"))
    assert {each.name: ntfy.titles(each.name) for each in people} == {
        "old": [HYPOXIA, STILL],
        "moved": [STANDING],
        "new": [STANDING, STILL],
        "calm": [STANDING.replace("below 2", "below 4")],
        "elsewhere": [],
    }
    assert len(farm.phone.notices) == 1


@pytest.mark.slow
def test_a_new_url_hears_of_a_standing_alarm_that_was_its_owners_or_was_passed_to_them(farm, ntfy, on_call):
    def restart_with(grower_topics, partner_topics):
        people = [
            replace(each, urls=[ntfy.url(topic) for topic in topics])
            for each, topics in zip(on_call["recipient"], (grower_topics, partner_topics))
        ]
        farm.restart_watch(**on_call | {"recipient": people})

    farm.water = hypoxic_from(0)
    farm.run(1 / 60)
    farm.pass_minutes(5)
    eventually(lambda: len(ntfy.titles("grower")) == 2)
    farm.pass_minutes(10)
    eventually(lambda: len(ntfy.titles("grower")) == 3)
    farm.pass_minutes(20)
    eventually(lambda: len(ntfy.titles("grower")) == 4)
    farm.pass_minutes(20)
    eventually(lambda: ntfy.titles("partner"))
    farm.settle()
    restart_with(["respelt"], ["partner", "second_phone"])
    eventually(lambda: ntfy.titles("respelt") and ntfy.titles("second_phone"))
    farm.settle()
    restart_with(["respelt"], ["partner", "second_phone"])
    farm.let_shore_tick()
    assert ntfy.titles("respelt") == ntfy.titles("second_phone") == [STANDING]
    assert ntfy.titles("partner") == [UNANSWERED] and len(farm.phone.notices) == 1


def test_a_new_webhook_hears_of_a_standing_alarm_once(farm, ntfy):
    farm.water = hypoxic_from(0)
    farm.run(0.2)
    moved = Webhook(url=f"http://127.0.0.1:{ntfy.port}/moved")
    farm.restart_watch(webhook=moved)
    eventually(lambda: ntfy.titles("moved"))
    farm.settle()
    farm.restart_watch(webhook=moved)
    farm.let_shore_tick()
    assert ntfy.titles("moved") == [STANDING]


@pytest.mark.slow
@pytest.mark.parametrize("later_oxygen", [8.0, 1.0])
def test_a_newcomer_is_told_of_an_acknowledgement_only_if_it_answers_every_alarm(farm, ntfy, on_call, later_oxygen):
    rule = 'name = "salty"\nmessage = "Salty"\nseverity = "alarm"\nwhen = [{ variable = "salinity", above = 1 }]'
    farm.configure(top="sample_minutes = 1", more=f"[[alerts.rule]]\n{rule}")
    farm.run(1 / 60)
    acknowledge(farm)
    farm.water = lambda minute: {"do_mgl": later_oxygen}
    farm.run(2 / 60)
    farm.restart_watch(**on_call | {"recipient": [*on_call["recipient"], person(ntfy, "new")]})
    (notice,) = eventually(lambda: ntfy.messages("new"))
    assert ("Acknowledged by grower" in notice["message"]) == (later_oxygen > 2)


def test_a_newcomer_hears_that_a_buoy_is_silent_and_not_its_stale_alarm(farm, ntfy):
    farm.water = hypoxic_from(0)
    farm.run(0.2)
    farm.pass_minutes(24 * 60)
    eventually(lambda: farm.phone.titled("silent"))
    farm.settle()
    farm.restart_watch(recipient=[person(ntfy, "new")])
    eventually(lambda: ntfy.titles("new"))
    farm.let_shore_tick()
    assert ntfy.titles("new") == ["north: buoy silent"] and len(farm.phone.titled("silent")) == 1
    farm.run(0.2)
    eventually(lambda: STANDING in ntfy.titles("new"))


def test_acknowledging_stops_the_repeats_but_not_those_of_a_relapse(farm, ntfy, on_call):
    farm.water = lambda minute: {"do_mgl": 1.0} if minute < 30 or minute >= 180 else {}
    farm.run(1 / 60)
    wait(farm, 5)
    first = acknowledge(farm)
    farm.restart_watch(**on_call)
    wait(farm, 24)
    farm.configure()
    farm.run(2.5)
    told = [HYPOXIA, STILL, "north: Acknowledged: Oxygen below 2 mg/L", "north: Ended: Oxygen below 2 mg/L"]
    assert ntfy.titles("grower") == told and ntfy.titles("partner") == []
    farm.configure(top="sample_minutes = 1")
    farm.run(1 / 60)
    acknowledge(farm, first)  # from a page that had not been redrawn
    eventually(lambda: wait(farm, 5) or ntfy.titles("grower")[4:6] == [HYPOXIA, STILL], 10)


def test_a_dead_service_gets_no_stale_word_after_a_relapse_and_its_queue_passes_to_no_working_one(farm, ntfy, on_call):
    dead = f"ntfy://127.0.0.1:{free_port()}/dead"

    def restart_with(*urls):
        farm.restart_watch(**on_call | {"recipient": [Recipient(name="grower", urls=list(urls))]})

    restart_with(dead, dead + "2", ntfy.url("well"))
    farm.webhook_works = False
    farm.configure()
    farm.water = lambda minute: {"do_mgl": 1.0} if minute < 30 or minute >= 180 else {}
    farm.run(0.25)
    acknowledge(farm)
    # Hours pass in moments here, so the relapse must wait, or it would overtake the ending at the working service too.
    farm.at(175, lambda: eventually(lambda: len(ntfy.titles("well")) == 3))
    farm.run(3)
    eventually(lambda: len(ntfy.titles("well")) == 4)
    restart_with(ntfy.url("well"), ntfy.url("mended"))
    farm.webhook_works = True
    farm.settle()
    assert ntfy.titles("mended") == [HYPOXIA, HYPOXIA] and len(ntfy.titles("well")) == 4


def test_a_service_visit_holds_the_repeats(farm, ntfy, on_call):
    farm.water = hypoxic_from(0)
    farm.run(1 / 60)
    reefcast("service", "start", "--config", farm.config_file)
    farm.run(1 / 60)
    wait(farm, 30)
    assert STILL not in ntfy.titles("grower")
    reefcast("service", "end", "--config", farm.config_file)
    farm.run(1 / 60)
    eventually(lambda: STILL in ntfy.titles("grower"))


def test_neither_a_warning_nor_a_watch_repeats(farm, ntfy, on_call):
    farm.configure()
    farm.water = lambda minute: {"do_mgl": 4.7 + 2.4 * math.cos((minute / 60 - 21) / 24 * 2 * math.pi)}
    farm.run(36)
    wait(farm, 60)
    titles = ntfy.titles("grower")
    assert any("Forecast" in title for title in titles) and any("below 4 mg/L, at" in title for title in titles)
    assert not any("Still" in title for title in titles) and ntfy.titles("partner") == []


def test_dead_services_delay_nobody_and_no_url_reaches_the_log_or_the_page(farm, ntfy, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    (locked_folder := farm.folder / "locked").mkdir()
    access = "--auth-file", locked_folder / "auth.db", "--auth-default-access", "deny-all"
    with socket.create_server(("127.0.0.1", 0)) as mute, Ntfy(locked_folder, *access) as locked:
        never_answers = [f"ntfy://127.0.0.1:{mute.getsockname()[1]}/s3cret{number}?rto=600" for number in range(10)]
        people = [
            Recipient(name="mute", urls=never_answers),
            Recipient(name="locked", urls=[locked.url("s3cret"), f"json://user:s3cret@127.0.0.1:{free_port()}/s3cret"]),
            Recipient(name="well", urls=[ntfy.url("well")]),
        ]
        farm.restart_watch(recipient=people)
        farm.webhook_works = False
        farm.water = hypoxic_from(0)
        farm.run(0.2)
        eventually(lambda: ntfy.titles("well") == [HYPOXIA])
        eventually(lambda: farm.page()["banners"] == ["Alerts are not reaching locked."])
        assert "ntfy for locked (URL 1) answered 403" in farm.page()["problems"][0] and "answered 403" in log.getvalue()
        assert "s3cret" not in str(farm.page()) + log.getvalue()
        farm.stop_watch()
    assert b"s3cret" not in (farm.folder / "shore/watch.db").read_bytes()
    farm.start_watch(recipient=[Recipient(name="locked", urls=[ntfy.url("mended")])])
    eventually(lambda: ntfy.titles("mended") == [HYPOXIA])


def test_a_buoy_whose_alarms_reach_nobody_says_so(farm, ntfy):
    farm.restart_watch(webhook=None, recipient=[Recipient(name="a", urls=[ntfy.url("a")], buoys=["south"])])
    farm.run(0.2)
    assert farm.card()["remarks"] == ["Nobody is told of its alarms"]


@pytest.mark.parametrize(("fall_v_a_day", "reminders"), [(0.1, ["north: battery running down"]), (0.0, [])])
def test_the_technician_is_reminded_by_day_and_once(farm, ntfy, fall_v_a_day, reminders):
    people = [
        Recipient(name="technician", urls=[ntfy.url("technician")], severities=["upkeep"], time_zone="UTC"),
        Recipient(name="grower", urls=[ntfy.url("grower")], severities=["alarm", "watch"]),
    ]
    farm.restart_watch(recipient=people, clean_every_days=5)
    farm.configure('"temperature", "salinity", "do_mgl", "battery"')
    farm.webhook_works = False

    def battery(minute):
        one_dull_day = 0.4 * (2 * 1440 <= minute < 3 * 1440)
        return {"battery": 12.6 + max(math.sin(minute / 229.2), 0) - fall_v_a_day * minute / 1440 - one_dull_day}

    farm.water = battery
    farm.run(5 * 24 + 2)
    expected = {"north: due for cleaning", *reminders}
    eventually(lambda: {notice.title for notice in farm.phone.notices} == expected)
    assert len(farm.card()["remarks"]) == len(expected) and "north: due for cleaning" not in ntfy.titles("technician")
    farm.run(7)  # to 9 in the morning
    eventually(lambda: sorted(ntfy.titles("technician")) == sorted(expected))
    assert {each["priority"] for each in ntfy.messages("technician")} == {2} and ntfy.titles("grower") == []
    reefcast("service", "start", "--config", farm.config_file)
    farm.run(1)
    eventually(lambda: "Due for cleaning" not in farm.card()["remarks"])
    assert farm.clock.true_s < START_S + 6 * 86400 and get(farm.address, "/api/fleet")["banners"] == []


def test_the_test_command_tries_every_url_of_one_person(tmp_path, ntfy, mail):
    urls = [f"ntfy://127.0.0.1:{free_port()}/s3cret", ntfy.url("a"), mail.url("a@farm.example")]
    (tmp_path / "watch.toml").write_text(f'[[recipient]]\nname = "a"\nurls = {urls}')
    problem = reefcast("watch", "--config", tmp_path / "watch.toml", "--test-recipient", "a", ok=False)
    assert "1 of 3 failed: ntfy for a (URL 1)" in problem and "s3cret" not in problem
    assert ntfy.titles("a") == [mail.mails[0]["Subject"]] == ["reefcast: test"]


@pytest.mark.parametrize("url", ["https://ntfy.example/s3cret", "s3cret"])
def test_a_url_that_cannot_work_stops_watch_at_its_start(tmp_path, url):
    (tmp_path / "watch.toml").write_text(
        f'port = 0\n[mqtt]\nport = {free_port()}\n[[recipient]]\nname = "a"\nurls = ["{url}"]'
    )
    problem = reefcast("watch", "--config", tmp_path / "watch.toml", ok=False, timeout=60)
    assert "URL 1 of the recipient 'a'" in problem and "s3cret" not in problem


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('time_zone = "Eastern"', "America/New_York"),
        ('escalate_to = "b"', "needs `repeat_after_minutes`"),
        ('escalate_to = "a"\nrepeat_after_minutes = 5', "another"),
        ('severities = ["alarms"]', "alarms"),
        ('buoys = ["north lease"]', "not a buoy's name"),
        ('[[recipient]]\nname = "a"\nurls = ["x"]', "two recipients"),
    ],
)
def test_a_mistake_in_a_recipient_is_named(tmp_path, keys, cause):
    (tmp_path / "watch.toml").write_text(f'[[recipient]]\nname = "a"\nurls = ["x"]\n{keys}')
    with pytest.raises(UserError, match=cause):
        load_watch_config(tmp_path / "watch.toml")
