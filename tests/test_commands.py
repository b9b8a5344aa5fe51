"""The configuration, and the commands that a technician meets first."""

import itertools
import os
import re
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import DRIVER_NAMES, REEFCAST, ROOT, config_text, eventually, free_port, get, process, reefcast, tool

from reefcast.config import load_config
from reefcast.errors import UserError
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort

GOOD = """buoy = "b1"
[mqtt]
host = "shore.example"
[alerts]
[[instrument]]
driver = "sdi12"
port = "/dev/x"
channels = ["ph"]
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("port =", "prot =", "unknown field `prot`.*instrument"),
        ('"b1"', '"b/#"', "letters, digits"),
        ('"b1"', "“b1”", "straight double quotes"),
        ('"sdi12"', '"sdi-12"', "sdi-12.*driver"),
        ('["ph"]', '["temperatur"]', "call it 'temperature'"),
        ('["ph"]', '["do_percent"]', "could never fire"),
        ('["ph"]', '["tide"]', "fixed_to_bed"),
        ('["ph"]', '["ph", "ph"]', "two channels"),
        ('["ph"]', '[{ name = "temperature", unit = "m" }]', "not a unit of temperature"),
        ('"sdi12"', '"modbus"', "needs a `source`"),
        ('"sdi12"', '"ezo"', "needs temperature for compensation"),
        ("[mqtt]", '[mqtt]\nusername = "u"', "in clear"),
        ("[alerts]", '[alerts]\npresets = ["oyster"]', "eastern_oyster"),
        ("[alerts]", '[alerts]\npresets = ["coral"]', "max_monthly_mean"),
        (
            "[alerts]",
            '[[alerts.rule]]\nname = "a"\nmessage = "m"\nwhen = [{ variable = "oxygen", below = 1 }]',
            "names 'oxygen'",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    (tmp_path / "c.toml").write_text(GOOD.replace(old, new))
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "c.toml")


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_text(GOOD)
    (tmp_path / "b.toml").write_text(GOOD.replace("\n", "\r\n"), "utf-8-sig")
    assert load_config(tmp_path / "a.toml") == load_config(tmp_path / "b.toml")


@pytest.mark.parametrize("driver", DRIVER_NAMES)
def test_init_writes_a_valid_file_and_never_overwrites_one(tmp_path, driver):
    reefcast("init", "--driver", driver, cwd=tmp_path)
    assert load_config(tmp_path / "reefcast.toml").instrument[0].driver == driver
    assert "exists" in reefcast("init", cwd=tmp_path, ok=False)


def test_probe_shows_bytes_and_values_or_says_what_to_mend(tmp_path, broker):
    reefcast("init", "--driver", "line", cwd=tmp_path)
    path = tmp_path / "reefcast.toml"
    text = path.read_text().replace("/dev/serial/by-id/YOUR-ADAPTER", "sonde")
    path.write_text(text.replace("[mqtt]", f"[mqtt]\nport = {broker.port}"))
    with process([*REEFCAST, "simulate", "line"], cwd=tmp_path, stdout=subprocess.DEVNULL) as simulator:
        eventually((tmp_path / "sonde").exists)
        said = reefcast("probe", cwd=tmp_path)
        simulator.terminate()  # a kill would leave its link pointing at a terminal that another test may get
        simulator.wait()
    assert all(words in said for words in (r"'\rTS\r'", "received", "salinity", "derived", "accepted a test message"))
    broker.__exit__()
    problems = reefcast("probe", cwd=tmp_path, ok=False)
    assert "plug the adapter in" in problems and "cannot reach localhost" in problems


def test_simulate_serves_every_circuit_that_init_configures(tmp_path, broker):
    with process([*REEFCAST, "simulate", "ezo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as simulator:
        printed = "".join(itertools.takewhile(lambda line: "do_mgl" not in line, simulator.stdout))
        top = f'buoy = "b"\n[mqtt]\nport = {broker.port}\n'
        (tmp_path / "reefcast.toml").write_text(f'{top}{printed}channels = ["do_mgl"]')
        said = reefcast("probe", cwd=tmp_path)
        simulator.terminate()
        simulator.wait()
    assert all(f"\n{name} (ezo on" in said for name in ("rtd", "ec", "oxygen")) and "All is well" in said


def test_probe_names_the_byte_order_that_gives_plausible_values(tmp_path, broker):
    channels = '[{ name = "temperature", source = 0x2600 }, { name = "do_mgl", source = 0x2604 }]'
    text = f'buoy = "b"\n[mqtt]\nport = {broker.port}\n[[instrument]]\ndriver = "modbus"\nport = "sonde"\n'
    (tmp_path / "reefcast.toml").write_text(f"{text}channels = {channels}")
    probe = VIRTUAL["modbus"](load_config(tmp_path / "reefcast.toml").instrument[0], dict)
    probe.registers = lambda: dict(enumerate(struct.unpack(">6H", struct.pack("<3f", 22.25, 0.9, 7.5)), 0x2600))
    with VirtualPort(tmp_path / "sonde", probe):
        said = reefcast("probe", cwd=tmp_path, ok=False)
    assert said.count("may need") == 1
    assert '`format = "float32_reversed"`, which gives temperature 22.25 °C, do_mgl 7.5 mg/L' in said


def test_the_demo_runs_by_itself_on_the_embedded_broker():
    said = reefcast("demo", "--hours", 14, timeout=120)
    assert "synthetic" in said and said.count("forecast by general") == 3


def test_the_resident_daemon_loads_no_native_runtime_and_nothing_of_the_trainers():
    code = "import sys, reefcast.commands.run; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in loaded and not loaded & {
        "onnxruntime",
        "reefcast_trainer",
        "reefcast_shore",
        "pandas",
        "torch",
    }


@pytest.mark.slow
def test_the_laptop_page_runs_as_written(tmp_path):
    page = textwrap.dedent("".join(re.findall(r"(?s)```sh\n(.*?) *```", (ROOT / "docs/trying.md").read_text())))
    broker_port, page_port = free_port(), free_port()
    script = page.replace("18830", str(broker_port)).replace("18080", str(page_port))
    script = script.replace("/usr/sbin/mosquitto", tool("mosquitto"))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-ec", f"trap 'kill $(jobs -p)' EXIT\n{script}\necho finished\nread"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PATH": path}, **pipes) as shell:
        assert "finished\n" in shell.stdout
        address = f"http://127.0.0.1:{page_port}"
        eventually(lambda: [each["states"] for each in get(address, "/api/fleet")["buoys"]] == [["alarm"]])


def as_any_user(*arguments, cwd):
    without_roots_rights = [] if os.geteuid() else [tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    return subprocess.run([*without_roots_rights, *REEFCAST, *arguments], cwd=cwd, capture_output=True, text=True)


def test_a_read_only_folder_is_refused_under_the_name_that_was_given(tmp_path):
    (tmp_path / "water.csv").write_text("time,ph\n2023-06-01T00:00Z,8\n2023-06-01T01:00Z,8.1\n")
    (tmp_path / "kept").mkdir(0o555)
    done = as_any_user("clean", "water.csv", "--out", "kept/a.csv", cwd=tmp_path)
    assert done.returncode and "kept/a.csv: Permission denied" in done.stderr


def test_a_port_in_a_closed_folder_is_not_called_unplugged(rig, tmp_path):
    rig.run(1)
    (tmp_path / "closed").mkdir(0)
    rig.config_file.write_text(config_text(rig.config, port=str(tmp_path / "closed/sonde")))
    said = as_any_user("status", "--config", rig.config_file, cwd=tmp_path).stdout
    (tmp_path / "closed").rmdir()
    assert "cannot be checked by this user: Permission denied" in said and "unplugged" not in said


@pytest.mark.parametrize(
    ("closed", "command"),
    [
        ("etc", "status"),
        ("state", "status"),
        ("state", "export --out a.csv"),
        ("state", "model show"),
        ("state", "model rollback"),
        ("state", "clean state/water.csv --out a.csv"),
        ("state", "clean site --out a.csv"),
        ("state", "clean site/2023.csv --out state/inner/a.csv"),
    ],
)
def test_a_closed_folder_is_not_taken_for_an_empty_one(tmp_path, closed, command):
    for folder in ("etc", "state", "site"):
        (tmp_path / folder).mkdir()
    (tmp_path / "site/2023.csv").write_text("time,ph\n2023-06-01T00:00Z,8\n2023-06-01T01:00Z,8.1\n")
    (tmp_path / "site/2024.csv").symlink_to("../state/water.csv")
    (tmp_path / "etc/reefcast.toml").write_text(f'state = "../state"\n{GOOD}')
    (tmp_path / closed).chmod(0)
    config = [] if command.startswith("clean") else ["--config", "etc/reefcast.toml"]
    done = as_any_user(*command.split(), *config, cwd=tmp_path)
    (tmp_path / closed).chmod(0o700)
    assert done.returncode and "Permission denied; check the name, the permissions" in done.stderr, done.stdout
