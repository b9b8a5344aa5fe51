"""From `reefcast send` to a buoy's process, and its answer back."""

import shutil
import signal
import subprocess
import time
import zipfile
from contextlib import closing

import msgspec
import numpy as np
import psutil
import pytest
from farm import START_S
from msgspec.structs import replace
from support import Subscriber, eventually, get, reefcast, tool, variant

from reefcast.downlink import jobs
from reefcast.downlink.configuration import in_force, replacement_of
from reefcast.downlink.ledger import Job, LedgerFile, read_ledger
from reefcast.downlink.protocol import PIECE_BYTES, decode_list
from reefcast.errors import UserError
from reefcast.forecast.bundle import THIS_PLATFORM, Bundle
from reefcast.forecast.installed import install, installed_label, site_bundle
from reefcast.store.store import Store
from reefcast_demo.broker import free_port
from reefcast_shore.settings import Webhook, load_watch_config
from reefcast_shore.watch import watching

STRICTER = '[[alerts.rule]]\nname = "low_oxygen"\nmessage = "Under 9"\nwhen = [{ variable = "do_mgl", below = 9 }]\n'


def sent_file(harbour, text):
    (harbour.folder / "laptop").mkdir(exist_ok=True)
    (harbour.folder / "laptop/new.toml").write_text(text)
    return harbour.folder / "laptop/new.toml"


def retained_for_the_buoy(harbour):
    with Subscriber(harbour.broker.port) as late:
        late.client.publish("end", qos=1)
        eventually(lambda: ("end", b"") in late.received)
        return [name for name, _ in late.received if "/piece/" in name or name.endswith("/command")]


@pytest.mark.slow
def test_a_model_goes_from_export_through_train_and_send_to_the_next_forecast(harbour, retrained_bundle):
    harbour.start()
    eventually(harbour.reading_times_s)  # a forecast needs twelve hours, so the clock must not move before the first
    for _ in range(11):
        harbour.pass_hour()
    eventually(lambda: harbour.heard.of("forecast"))
    label = Bundle(retrained_bundle).manifest.label
    assert f"north: installed {label}" in harbour.send("model", retrained_bundle)
    assert (harbour.health()["installed_model"], harbour.health()["model"]) == (label, "general")
    harbour.pass_hour()
    eventually(lambda: harbour.heard.of("forecast")[-1]["model"] == label)
    native = [name for name in zipfile.ZipFile(site_bundle(harbour.state)).namelist() if name.endswith((".so", ".c"))]
    assert native == [f"{THIS_PLATFORM}/forest.so"]
    assert retained_for_the_buoy(harbour) == []

    assert "rolled back to general" in harbour.send("rollback")
    assert "nothing to roll back" in harbour.send("rollback", ok=False)
    maps = psutil.Process(harbour.daemon.pid).memory_maps()
    assert not any(name in each.path for each in maps for name in ("cryptography", "onnxruntime"))


@pytest.mark.slow
def test_cuts_and_kills_leave_a_whole_model_and_cost_no_reading(harbour, tmp_path):
    rng = np.random.default_rng(0)
    harbour.start()
    faults = 0
    rounds = 0

    def fault(kind):
        harbour.pass_hour()  # with the transfer held up, or the model being checked
        if kind == "kill":
            harbour.kill()
        harbour.link.holding.clear()
        harbour.link.allowance = harbour.link.passed + rng.integers(1, 3 * PIECE_BYTES)
        harbour.link.cut()
        if site_bundle(harbour.state).exists():
            Bundle(site_bundle(harbour.state)).verify()
        assert installed_label(harbour.state) in (old, new)
        if kind == "kill":
            harbour.start()

    while faults < 50:
        rounds += 1
        model = variant(tmp_path / f"round{rounds}.reef")
        old, new = installed_label(harbour.state), Bundle(model).manifest.label
        began_at = harbour.link.passed
        faults_before = faults
        harbour.link.allowance = began_at + rng.integers(1, 3 * PIECE_BYTES)
        with harbour.sending("model", model) as sender:
            installing = harbour.state / ".site.reef.part"
            kills_in_install = 2
            while sender.poll() is None:
                if harbour.link.holding.wait(0.005):
                    fault(rng.choice(["cut", "kill"]))
                    faults += 1
                elif installing.exists() and kills_in_install:
                    time.sleep(rng.uniform(0, 0.4))
                    harbour.kill()
                    assert installed_label(harbour.state) in (old, new)
                    installing.unlink(missing_ok=True)
                    harbour.start()
                    kills_in_install -= 1
            assert f"installed {new}" in sender.stdout.read()
        lost_bytes = (faults - faults_before + 1) * (PIECE_BYTES + 5000)  # each fault costs a piece at most
        assert harbour.link.passed - began_at < model.stat().st_size + lost_bytes
        assert rounds == 1 or Bundle(harbour.state / "previous.reef").manifest.label == old
    assert {(time_s - START_S) // 3600 for time_s in harbour.reading_times_s()} == set(range(faults + 1))
    assert "naive" not in {forecast["model"] for forecast in harbour.heard.of("forecast")}
    assert not any("failed" in "".join(health["model_warnings"]) for health in harbour.heard.of("health"))


def test_an_alarm_and_a_visit_do_not_wait_for_a_transfer(harbour, tmp_path):
    harbour.start()
    harbour.link.allowance = 100_000
    with harbour.sending("model", variant(tmp_path / "slow.reef")):
        assert harbour.link.holding.wait(60)
        harbour.oxygen = {"do_mgl": 1.5}
        harbour.pass_hour()
        eventually(lambda: "hypoxia" in harbour.health()["alerts"])
        assert "has started" in harbour.send("service", "start")
    assert installed_label(harbour.state) == "general"


@pytest.mark.slow
def test_what_is_not_signed_for_this_buoy_and_this_moment_is_refused_and_counted(harbour, tmp_path):
    harbour.start()
    reefcast("key", "--out", tmp_path / "other.key")
    visit = {"action": "service start", "visit_hours": 4, "sent_s": START_S}
    overtaken = harbour.signed(**visit, counter=1)
    first = harbour.signed(counter=2)
    harbour.post(first)
    assert harbour.answer_to(first)["stage"] == "done"
    good = harbour.signed(**visit)
    bad = {
        "not signed by a key": harbour.signed(**visit, key="other.key"),
        "changed on its way": replace(good, text=good.text.replace('"visit_hours":4', '"visit_hours":5')),
        "taken already": overtaken,
        "it is for south": harbour.signed(**visit, buoy="south"),
        "another installation": harbour.signed(**visit, installation="0" * 24),
        "over the limit": harbour.signed("model", size_bytes=16_000_001),
        "under 5 minutes old": harbour.signed(**visit | {"sent_s": START_S - 301}),
    }
    for cause, signed in bad.items():
        harbour.post(signed)
        answer = harbour.answer_to(signed)
        assert answer["stage"] == "refused" and cause in answer["text"]
    harbour.post(first)
    for junk in (b"[" * 5000, bytes(50_000)):
        harbour.heard.client.publish("reefcast/north/command", junk, qos=1)

    content = variant(tmp_path / "a.reef").read_bytes()
    model = harbour.signed("model", content)
    changed = content[:70_000] + bytes([content[70_000] ^ 1]) + content[70_001:]
    for number, start in enumerate(range(0, len(content), PIECE_BYTES)):
        piece = changed[start : start + PIECE_BYTES]
        harbour.heard.client.publish(model.command().piece_topic(number), piece, qos=1, retain=True)
    harbour.post(model)
    assert "not what was signed" in harbour.answer_to(model)["text"]

    counts = {"signature": 2, "replayed": 2, "redirected": 2, "oversize": 1, "expired": 1, "malformed": 2}
    eventually(lambda: harbour.health()["refused_commands"] == counts | {"corrupted": 1})
    assert not any(health["in_service"] for health in harbour.heard.of("health"))
    assert installed_label(harbour.state) == "general"
    assert [path.name for path in (harbour.state / "downlink").iterdir()] == ["ledger.json"]


def test_a_recorded_command_does_nothing_on_a_reflashed_card_or_after_the_database_is_lost(harbour):
    harbour.set_clock(START_S, trusted=False)
    harbour.start()
    assert "has started" in harbour.send("service", "start")
    (recorded,) = next(filter(None, (decode_list(p) for name, p in harbour.heard.received if name.endswith("command"))))
    harbour.send("service", "end")
    for lost in ("reefcast.db*", "*"):
        harbour.kill()
        for path in harbour.state.glob(lost):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        harbour.start()
        harbour.post(recorded)
        eventually(lambda: harbour.health()["refused_commands"])
        assert not (harbour.state / "service.json").exists()
    assert harbour.health()["refused_commands"] == {"redirected": 1}


def test_a_visit_that_was_held_back_expires_even_with_no_true_time(harbour):
    harbour.set_clock(START_S, trusted=False)
    harbour.start()
    challenge = eventually(lambda: harbour.heard.of("downlink"))[-1]["challenge"]
    harbour.set_clock(START_S + 301, trusted=False)
    late = harbour.signed("service start", visit_hours=4, challenge=challenge, sent_s=START_S + 301)
    harbour.post(late)
    assert "under 5 minutes old" in harbour.answer_to(late)["text"]


def test_every_visit_is_announced(harbour, phone):
    config = replace(load_watch_config(harbour.folder / "watch.toml"), webhook=Webhook(url=phone.url))
    harbour.start()
    with watching(config, lambda: harbour.now_s) as (address, _):
        assert "for 2 hours" in harbour.send("service", "start", "--hours", 2)
        eventually(lambda: phone.titled("north: service visit started"))
        harbour.send("service", "end")
        eventually(lambda: phone.titled("north: service visit ended"))
        reefcast("service", "start", "--config", harbour.config_file)
        eventually(lambda: len(phone.titled("visit started")) == 2)
        harbour.send("service", "start", "--hours", 72)
        eventually(lambda: len(phone.titled("visit started")) == 3)
        assert "own file" in dict(get(address, "/api/buoy/north")["details"]["Buoy"])["Configuration"]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_commands_from_two_laptops_wait_for_a_buoy_that_sleeps(harbour, tmp_path, protocol):
    mqtt = f'protocol = "{protocol}"'
    harbour.config_file.write_text(harbour.config_text(mqtt=mqtt))
    reefcast("key", "--out", tmp_path / "spare.key")
    with (tmp_path / "fleet.key.pub").open("a") as keys:
        keys.write(f"\r\n# the spare\r\n{(tmp_path / 'spare.key.pub').read_text()}")
    harbour.wake_once()
    with harbour.sending("model", variant(tmp_path / "a.reef")) as first:
        first.send_signal(signal.SIGINT)
    changed = sent_file(harbour, harbour.config_text(mqtt=mqtt, more=STRICTER))
    with harbour.sending("config", changed, "--key", tmp_path / "spare.key") as second:
        harbour.wake_once()
        assert second.wait(60) == 0 and "installed configuration" in second.stdout.read()
    assert installed_label(harbour.state).startswith("a@") and "low_oxygen" in harbour.health()["alerts"]
    harbour.wake_once()
    assert harbour.health()["refused_commands"] == {} and harbour.health()["configuration"]["source"] == "sent"
    with harbour.sending("rollback") as third:
        harbour.wake_once()
        assert third.wait(60) == 0
    assert retained_for_the_buoy(harbour) == []


def test_a_sent_configuration_holds_until_the_local_file_is_edited(harbour):
    harbour.start()
    assert "installed configuration" in harbour.send("config", sent_file(harbour, harbour.config_text(more=STRICTER)))
    eventually(lambda: "low_oxygen" in harbour.health()["alerts"])
    harbour.kill()
    harbour.start()
    assert harbour.health()["configuration"]["source"] == "sent" and "low_oxygen" in harbour.health()["alerts"]
    assert "sent from the shore" in reefcast("status", "--config", harbour.config_file)
    original = harbour.config_file.read_text()
    for text in (original + "# edited\n", original):  # taking the edit back does not bring the sent one back
        harbour.config_file.write_text(text)
        harbour.kill()
        harbour.start()
        assert harbour.health()["configuration"]["source"] == "local"
    harbour.pass_hour()
    eventually(lambda: {each["value"] for each in harbour.heard.of("alert")[-1]["thresholds"]} == {2, 4, 11.5})
    assert harbour.health()["configuration"]["note"] == "a local edit took over"


@pytest.mark.slow
def test_a_configuration_that_loses_the_broker_or_the_sonde_is_undone(harbour):
    harbour.start()
    harbour.send("config", sent_file(harbour, harbour.config_text(more=STRICTER)))
    kept = harbour.health()["configuration"]["sha256"]
    nowhere = harbour.config_text(port=free_port())
    for cause, text in {"cannot reach 127.0.0.1": nowhere, "nothing": harbour.config_text(sonde="nothing")}.items():
        said = harbour.send("config", sent_file(harbour, text), ok=False)
        assert "tried and undone" in said and cause in said
        eventually(lambda cause=cause: cause in (harbour.health()["configuration"]["note"] or ""))
    with harbour.sending("config", sent_file(harbour, nowhere)) as sender:
        eventually(lambda: any(job.begun_from for job in read_ledger(harbour.state).jobs))
        harbour.kill()
        harbour.start()
        assert sender.wait(60) and "restarted while trying it" in sender.stdout.read()
    harbour.pass_hour()
    assert harbour.health()["configuration"]["sha256"] == kept and harbour.health()["refused_commands"] == {"undone": 3}


@pytest.mark.slow
def test_a_configuration_is_undone_in_mid_sample_and_when_no_command_could_be_heard(harbour):
    harbour.start()
    settling = harbour.config_text(port=free_port(), more="settle_s = 900")
    assert "cannot reach" in harbour.send("config", sent_file(harbour, settling), ok=False)
    harbour.pass_hour()

    acl = harbour.folder / "acl"
    acl.write_text(acl.read_text() + "user deaf\ntopic write reefcast/north/#\n")
    subprocess.run([tool("mosquitto_passwd"), "-b", harbour.folder / "passwd", "deaf", "s3cret"], check=True)
    harbour.broker.process.send_signal(signal.SIGHUP)
    deaf = harbour.config_text().replace('username = "north"', 'username = "deaf"')
    assert "could hear no command" in harbour.send("config", sent_file(harbour, deaf), ok=False)


def test_a_configuration_cannot_drop_readings_or_hide_behind_a_missed_sample(harbour):
    harbour.state.mkdir()
    with closing(Store(harbour.state, "north", 1 << 30).database) as database:
        database.write(lambda disk: disk.execute("INSERT INTO state VALUES ('ballast', zeroblob(3000000))"))
    (harbour.folder / "sonde").rename(harbour.folder / "unplugged")
    harbour.start()
    eventually(lambda: harbour.health()["sensors"]["do_mgl"]["error"])
    (harbour.folder / "unplugged").rename(harbour.folder / "sonde")
    for cause, text in {
        "drop readings": harbour.config_text("store_mb = 1"),
        "undone": harbour.config_text(sonde="snode"),
    }.items():
        assert cause in harbour.send("config", sent_file(harbour, text), ok=False)


@pytest.mark.slow
def test_a_broker_that_lost_its_retained_messages_still_carries_commands(harbour):
    harbour.start()
    harbour.broker.__exit__()
    harbour.broker.__enter__()
    harbour.pass_hour()
    assert "has ended" in harbour.send("service", "end")


def test_a_file_that_waits_under_a_wrong_key_is_sent_again_with_the_right_one(harbour, tmp_path):
    reefcast("key", "--out", tmp_path / "other.key")
    harbour.wake_once()
    model = variant(tmp_path / "a.reef")
    with harbour.sending("model", model, "--key", tmp_path / "other.key"):
        pass
    with harbour.sending("model", model) as sender:
        harbour.wake_once()
        assert sender.wait(60) == 0
    assert installed_label(harbour.state).startswith("a@")


def test_a_command_that_another_overtakes_is_sent_again(harbour):
    harbour.wake_once()
    with harbour.sending("service", "end") as sender:
        with LedgerFile(harbour.state, lambda: None).changing() as ledger:
            ledger.counter = round(1000 * time.time()) + 60_000
        harbour.start()
        assert sender.wait(60) == 0 and "overtook" in sender.stdout.read()


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("buoy", '"north"\n\n', '"south"\n'),
        ("state", '"north"\n\n', '"north"\nstate = "/tmp"\n'),
        ("downlink", "fleet.key.pub", "mine.pub"),
        ("downlink", '[downlink]\npublic_key_file = "fleet.key.pub"', ""),
        ("password_file", '"password"', '"/etc/passwd"'),
        ("key_file", "tls = true", 'tls = true\ncert_file = "a"\nkey_file = "b"'),
        ("tls", 'tls = true\nca_file = "ca.crt"', ""),
        ("ca_file", 'ca_file = "ca.crt"', ""),
        ("allow_cleartext_password", "tls = true", "tls = true\nallow_cleartext_password = true"),
    ],
)
def test_what_a_sent_configuration_may_not_change(harbour, key, old, new):
    text = harbour.config_text(mqtt='tls = true\nca_file = "ca.crt"')
    harbour.config_file.write_text(text)
    current = in_force(harbour.config_file)
    assert replacement_of(current, sent_file(harbour, text)).config == current.config
    with pytest.raises(UserError, match=key.replace("key_file", "cert_file")):
        replacement_of(current, sent_file(harbour, text.replace(old, new, 1)))


def test_a_rollback_that_a_power_cut_left_unanswered_is_not_done_again(harbour, tmp_path):
    for name in ("first", "second"):
        install(harbour.state, variant(tmp_path / f"{name}.reef"), np.full((48, 7), np.nan), None)
    ledger = LedgerFile(harbour.state, lambda: None)
    with ledger.changing() as changed:
        changed.jobs.append(Job("a", harbour.signed("rollback").command()))
    real = jobs.rollback

    def then_the_power_fails(folder):
        real(folder)
        ledger.close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "rollback", then_the_power_fails)
        runner = jobs.JobRunner(in_force(harbour.config_file), ledger, lambda: None)
        runner.start()
        eventually(lambda: runner.is_resting)
        runner.stop()
    harbour.start()
    eventually(lambda: not read_ledger(harbour.state).jobs)
    assert installed_label(harbour.state).startswith("first@")


@pytest.mark.slow
def test_send_and_key_say_what_is_wrong(harbour, tmp_path):
    assert (tmp_path / "fleet.key").stat().st_mode & 0o077 == 0
    assert "exists" in reefcast("key", "--out", tmp_path / "fleet.key", ok=False)
    assert "has nothing from north" in harbour.send("rollback", ok=False)
    harbour.start()
    (tmp_path / "big.reef").write_bytes(b"not a zip")
    problems = {
        "not a usable model bundle": ("model", tmp_path / "big.reef"),
        "at most 16,000,000": (
            "model",
            variant(tmp_path / "huge.reef", {"big.npy": np.random.default_rng(0).bytes(16_000_000)}),
        ),
        "not its .pub": ("rollback", "--key", tmp_path / "fleet.key.pub"),
        "`model FILE`": ("model",),
        "password": ("config", sent_file(harbour, harbour.config_text(mqtt='password = "s3cret"'))),
    }
    for cause, words in problems.items():
        assert cause in harbour.send(*words, ok=False)
    assert not any(b"s3cret" in payload for _, payload in harbour.heard.received)

    (tmp_path / "acl").write_text((tmp_path / "acl").read_text().replace("topic write reefcast/+/command", ""))
    harbour.broker.process.send_signal(signal.SIGHUP)
    assert "let this account write" in harbour.send("rollback", ok=False)


def test_with_no_key_the_buoy_takes_no_command(harbour):
    harbour.start()
    visit = harbour.signed("service start", visit_hours=4, sent_s=START_S)
    harbour.kill()
    harbour.config_file.write_text(harbour.config_text().replace('[downlink]\npublic_key_file = "fleet.key.pub"', ""))
    harbour.heard.client.publish("reefcast/north/command", msgspec.json.encode([visit]), retain=True)
    harbour.start()
    assert "takes no commands" in harbour.send("rollback", ok=False)
    harbour.pass_hour()
    assert not harbour.health()["in_service"]
    harbour.kill()
    harbour.config_file.write_text(harbour.config_text().replace("fleet.key.pub", "missing.pub"))
    harbour.start()
    assert not harbour.health()["takes_commands"]
