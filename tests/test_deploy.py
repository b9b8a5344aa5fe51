"""What ships to a Pi, run under QEMU. Nothing here has met a real board."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from fnmatch import fnmatch

import arm64
import msgspec
import numpy as np
import pandas as pd
import pytest
from arm64 import run
from harbour import guarded_broker, write_shore
from support import ROOT, START, Mosquitto, config_text, eventually, process, reefcast, tool

from reefcast.commands import service_user
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.bundle import Bundle
from reefcast.forecast.model import Model
from reefcast.mqtt_settings import Mqtt
from reefcast.simulator.estuary import estuary


@pytest.fixture
def wheels(made_once):
    return made_once("arm64", arm64.build_wheels) / "wheels"


@pytest.fixture
def pi_python(made_once, wheels, tmp_path):
    """Bookworm's Python for arm64, with the buoy installed."""
    root = made_once("user_mode", lambda folder: arm64.user_mode_root(folder / "root", wheels)) / "root"
    return arm64.emulated_python(tmp_path / "python", root, tool("qemu-aarch64-static"), "-U", "PYTHONPATH")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, guarded_broker(tmp_path, "demo")) as mosquitto:
        yield mosquitto


def assert_as_on_the_workstation(forecast, bundle, water):
    """For a buoy that has been in this `water` (hour, variable) since START. Returns how many variables it compared."""
    model = Model(bundle)
    assert forecast["model"] == model.manifest.label
    hour = np.datetime64(forecast["issued_at"][:13], "h").astype(int)
    window = np.array([forecast["history"][name]["value"] for name in FORECAST_VARIABLES], float).T
    weeks = np.vstack([water[: max(hour - START - 47, 0)], window])
    expected = model.predict(weeks[None], np.array([hour]), None).value[0]
    unguarded = [name for name in FORECAST_VARIABLES if not forecast["variables"][name].get("naive_share")]
    for name in unguarded:
        slot = FORECAST_VARIABLES.index(name)
        np.testing.assert_allclose(forecast["variables"][name]["value"], expected[:, slot], atol=1e-3)
    return len(unguarded)


@pytest.mark.parametrize("unit", ["reefcast.service", "reefcast-watch.service"])
def test_the_units_are_valid_and_hardened(unit, tmp_path):
    (tmp_path / unit).write_text(
        (ROOT / "deploy" / unit).read_text().replace("/opt/reefcast/current/bin/reefcast", "/bin/true")
    )
    run(tool("systemd-analyze"), "verify", "--recursive-errors=no", tmp_path / unit)
    assert "Overall exposure" in run("systemd-analyze", "security", "--offline=true", "--threshold=25", tmp_path / unit)


def test_probe_takes_the_rights_that_the_unit_gives():
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", (ROOT / "deploy/reefcast.service").read_text()))
    assert (unit["User"], unit["SupplementaryGroups"]) == (service_user.USER, " ".join(service_user.GROUPS))
    assert unit["DeviceAllow"] == f"char-{service_user.DEVICE_CLASSES} rw"
    assert all(fnmatch(name, service_user.DEVICE_CLASSES) for name in ("ttySC", "ttyUSB", "ttyACM", "ttyAMA", "ttyS"))


def test_the_installer_refuses_a_32_bit_system(tmp_path):
    (tmp_path / "getconf").write_text("#!/bin/sh\necho 32\n")
    (tmp_path / "getconf").chmod(0o755)
    done = subprocess.run(
        ["sh", ROOT / "deploy/install.sh"],
        capture_output=True,
        text=True,
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
    )
    assert done.returncode and "32-bit system" in done.stderr


@pytest.mark.arm64
def test_the_wheel_holds_nothing_from_an_earlier_build(wheels):
    (wheel,) = wheels.glob("reefcast-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "reefcast/cli.py" in archive.namelist()
        assert arm64.RETIRED_MODULE not in archive.namelist()


@pytest.mark.arm64
@pytest.mark.xdist_group("vm")
@pytest.mark.parametrize("suite", ["bookworm", pytest.param("trixie", marks=pytest.mark.trixie)])
def test_a_whole_system_installs_forecasts_takes_commands_and_survives_a_freeze_and_a_power_cut(
    wheels, site_bundle, retrained_bundle, rig, broker, heard, tmp_path, suite
):
    arm64.need_root()
    root = arm64.debian(tmp_path / "root", arm64.SYSTEM, suite=suite)
    rig.run(48)
    rig.install(site_bundle)
    shutil.copytree(rig.config.state_folder, root / "var/lib/reefcast")
    shutil.copytree(wheels, root / "wheels")
    guest = msgspec.structs.replace(
        rig.config, state="/var/lib/reefcast", rtc=True, mqtt=Mqtt(host="10.0.2.100", port=1883)
    )
    send = *write_shore(tmp_path, broker.port), "demo"
    login = '[mqtt]\nusername = "demo"\npassword_file = "password"\nallow_cleartext_password = true'
    settings = "sample_minutes = 1\n" + config_text(guest, port="/dev/ttyS0").replace("[mqtt]", login)
    settings += '[downlink]\npublic_key_file = "fleet.key.pub"\n'
    (tmp_path / "sent.toml").write_text(settings + '[alerts]\npresets = ["hatchery"]\n')
    files = {
        "etc/reefcast/reefcast.toml": settings,
        "etc/reefcast/password": (tmp_path / "password").read_text(),
        "etc/reefcast/fleet.key.pub": (tmp_path / "fleet.key.pub").read_text(),
        "etc/reefcast/page-password": "low tide at six",
        "etc/reefcast/watch.toml": 'state = "/var/lib/reefcast-watch"\npassword_file = "page-password"\n'
        '[[recipient]]\nname = "a"\nurls = ["ntfy://127.0.0.1:9/a"]\n',
        # The daemon feeds the watchdog at least every 10 s, and the rest is for an emulated core busy installing.
        "etc/systemd/system/reefcast.service.d/impatient.conf": "[Service]\nWatchdogSec=40\nRestartSec=1\n",
        # As Raspberry Pi OS Trixie and OpenOCD ship them.
        "usr/lib/systemd/journald.conf.d/40-rpi-volatile-storage.conf": "[Journal]\nStorage=volatile\n",
        "etc/udev/rules.d/60-openocd.rules": 'KERNEL=="ttyS0", GROUP="plugdev", MODE="0660"\n',
        "boot/firmware/cmdline.txt": "console=ttyS0,115200 console=tty1 rootwait\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    script = """
        set -e
        trap 'echo SCRIPT-STATUS=$?' EXIT
        if [ -e /opt/reefcast ]; then
            echo "EVIDENCE $(journalctl --quiet --unit reefcast | grep -c 'Watchdog timeout')"
            systemctl start reefcast-watch
            until busybox wget -O - http://127.0.0.1:8080/ 2>&1 | grep 401; do sleep 3; done
            echo "SHORE $(systemctl show -P NRestarts reefcast-watch)"
            exit 0
        fi
        cp /etc/reefcast/reefcast.toml /tmp/before
        dash /wheels/install.sh
        until [ "$(reefcast status | grep -c '^model.*site@')" = 1 ]; do sleep 3; done
        echo '# The unit of an earlier release' > /etc/systemd/system/reefcast-watch.service
        dash /wheels/install.sh
        busybox cmp /tmp/before /etc/reefcast/reefcast.toml
        busybox cmp /wheels/reefcast-watch.service /etc/systemd/system/reefcast-watch.service
        getty=$(systemctl is-enabled serial-getty@ttyS0 || true)
        echo "LAYOUT $(ls /opt/reefcast | wc -l) $getty $(cat /boot/firmware/cmdline.txt)"
        daemon=$(systemctl show -P MainPID reefcast)
        echo "OWNER $(stat -c %U /proc/$daemon) $(systemctl show -P RuntimeWatchdogUSec)"
        echo AFLOAT
        until [ -e /var/lib/reefcast/service.json ]; do sleep 1; done
        echo VISITED
        while [ -e /var/lib/reefcast/service.json ]; do sleep 1; done
        systemctl stop reefcast
        echo "PORT $(stat -c %G /dev/ttyS0) $(reefcast probe | tail -n 1)"
        chgrp root /dev/ttyS0
        reefcast probe 2>&1 | grep 'not open to this user'
        chgrp plugdev /dev/ttyS0
        systemctl start reefcast
        daemon=$(systemctl show -P MainPID reefcast)
        busybox ifconfig eth0 down
        kill -STOP $daemon
        until [ "$(systemctl show -P NRestarts reefcast)$(systemctl is-active reefcast)" = 1active ]; do sleep 2; done
        sleep 12
        reefcast export --raw --out /tmp/raw.csv
        grep ,ph, /tmp/raw.csv | tail -n 20 | cut -d , -f 3 | sed 's/^/COMMITTED /'
    """
    image = arm64.bootable(root, script)
    sent_label = Bundle(retrained_bundle).manifest.label

    def boot(console, utc_s):
        console.touch()
        return process(arm64.machine(*image, console, rig.sonde.link, broker.port, utc_s))

    def delivered():
        return {observation["reading_id"] for observation in heard.of("observation")}

    with rig.sonde:
        with boot(tmp_path / "first.log", (START + 48) * 3600) as qemu:

            def wait_for(word):
                log = tmp_path / "first.log"
                eventually(
                    lambda: re.search(f"{word}|SCRIPT-STATUS", log.read_text(errors="replace")) or qemu.poll(), 1500
                )

            wait_for("AFLOAT")
            assert f"installed {sent_label}" in reefcast(*send, "model", retrained_bundle)
            assert "installed configuration" in reefcast(*send, "config", tmp_path / "sent.toml")
            reefcast(*send, "service", "start")
            wait_for("VISITED")
            reefcast(*send, "service", "end")
            wait_for("SCRIPT-STATUS")
        console = (tmp_path / "first.log").read_text(errors="replace")  # and the power is cut
        assert "SCRIPT-STATUS=0" in console, console[-4000:]
        assert (
            "LAYOUT 2 masked console=tty1 rootwait" in console
            and "OWNER reefcast 14s" in console
            and "Watchdog timeout" in console
        )
        assert "PORT plugdev All is well." in console
        (forecast,) = {f["id"]: f for f in heard.of("forecast") if f["issued_at"] == "2026-07-12T00:00:00Z"}.values()
        assert assert_as_on_the_workstation(forecast, site_bundle, rig.values) == len(FORECAST_VARIABLES)
        assert forecast["history"]["ph"]["value"] == rig.values[1:49, 6].tolist()
        committed = set(re.findall(r"COMMITTED (\w{24})", console))
        assert committed - delivered(), "the test needs readings that only the disk has"
        with boot(tmp_path / "second.log", (START + 49) * 3600):
            eventually(lambda: committed <= delivered(), 400)
            eventually(lambda: "SCRIPT-STATUS" in (tmp_path / "second.log").read_text(errors="replace"), 400)
            eventually(lambda: any(each["model"] == sent_label for each in heard.of("forecast")), 200)
        assert heard.of("health")[-1]["configuration"]["source"] == "sent"
        console = (tmp_path / "second.log").read_text(errors="replace")
        assert "EVIDENCE 1" in console and "SHORE 0" in console  # `watch` too starts under its hardened unit


_GUEST = """
import sys, numpy as np
from pathlib import Path
from reefcast.core.series import HourlySeries, as_readings
from reefcast.daemon.loop import Daemon
from reefcast.forecast.installed import install
from reefcast.mqtt_settings import Mqtt
from reefcast.simulator import buoy, clock, estuary
hours = int(sys.argv[3]) + np.arange(50)
values = estuary.estuary(hours, 1)
water = as_readings(HourlySeries(hours, values))
fast = clock.FastClock(3600.0 * hours[0])
mqtt = Mqtt(host="127.0.0.1", port=int(sys.argv[2]))
config, sonde = buoy.virtual_buoy(Path.cwd(), water.values, buoy.replayed(water, 3600, fast.wall_s), mqtt, None)
install(config.state_folder, Path(sys.argv[1]), values[:48], None)
with sonde:
    Daemon(config, fast).run(3600 * (hours[-1] + 0.5))
"""


_IMPORT_ALL = """
import importlib, pathlib, sys
packages = pathlib.Path(sys.prefix, "lib/python3/dist-packages")
for path in sorted([*packages.glob("reefcast/**/*.py"), *packages.glob("reefcast_shore/**/*.py")]):
    if path.stem not in ("__main__", "netcdf_file", "parquet_file"):  # the last two need the extra `files`
        name = ".".join(path.relative_to(packages).with_suffix("").parts).removesuffix(".__init__")
        print(importlib.import_module(name).__name__)
print(*sys.version_info[:2])
"""


@pytest.mark.arm64
@pytest.mark.xdist_group("user mode")
def test_all_that_a_pi_runs_loads_on_bookworms_python(pi_python, tmp_path):
    *modules, version = run(pi_python, "-c", _IMPORT_ALL, cwd=tmp_path, timeout=600).splitlines()
    assert version == "3 11" and {"reefcast.daemon.loop", "reefcast_shore.page.history"} <= set(modules)


@pytest.mark.arm64
@pytest.mark.xdist_group("user mode")
def test_a_cortex_a53_gives_the_workstations_forecasts(pi_python, site_bundle, broker, heard, tmp_path):
    run(pi_python, "-X", "faulthandler", "-c", _GUEST, site_bundle, broker.port, START, cwd=tmp_path, timeout=600)
    eventually(lambda: len(heard.of("forecast")) == 39)
    assert "aarch64" in heard.of("health")[-1]["system"]
    water = estuary(START + np.arange(50), seed=1)
    compared = [assert_as_on_the_workstation(forecast, site_bundle, water) for forecast in heard.of("forecast")]
    assert sum(compared) > len(FORECAST_VARIABLES) * len(compared) / 2


@pytest.mark.arm64
@pytest.mark.xdist_group("user mode")
def test_the_image_lints_builds_and_runs(wheels, tmp_path):
    run(tool("hadolint"), ROOT / "Dockerfile.arm64")
    arm64.need_root()
    buildah = [
        tool("buildah"),
        "--root",
        tmp_path / "store",
        "--runroot",
        tmp_path / "run",
        "--storage-driver",
        "vfs",
    ]
    for architecture, more in (("amd64", "python3-pip,ca-certificates"), ("arm64", "libstdc++6")):
        base = arm64.debian(tmp_path / architecture, f"base-files,dash,coreutils,python3,{more}", architecture)
        container = run(*buildah, "from", "--arch", architecture, "scratch").strip()
        run(*buildah, "add", container, base, "/")
        run(*buildah, "config", "--arch", architecture, "--env", "PATH=/usr/bin:/bin", container)
        run(*buildah, "commit", "--rm", container, f"localhost/base:{architecture}")
    offline = shutil.copytree(wheels, tmp_path / "offline")
    run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--dest",
        offline,
        "--constraint",
        ROOT / "constraints.txt",
        "setuptools>=77",
    )
    arguments = [
        "BUILD_BASE=localhost/base:amd64",
        "BASE=localhost/base:arm64",
        "PIP_NO_INDEX=1",
        "PIP_FIND_LINKS=/wheels",
    ]
    options = [
        "--isolation=chroot",
        "--pull-never",
        "--format=docker",
        f"-v={offline}:/wheels:ro",
        *(f"--build-arg={a}" for a in arguments),
    ]
    run(*buildah, "build", *options, "-f", "Dockerfile.arm64", "-t", "localhost/reefcast", ".", cwd=ROOT)
    image = json.loads(run(*buildah, "inspect", "--type=image", "localhost/reefcast"))["Docker"]
    assert image["architecture"] == "arm64" and "--check" in image["config"]["Healthcheck"]["Test"]

    container = run(*buildah, "from", "--pull-never", "--arch", "arm64", "localhost/reefcast").strip()
    emulated = tmp_path / "emulated"
    arm64.cpuinfo(emulated / "proc/cpuinfo")
    shutil.copy(tool("qemu-aarch64-static"), emulated / "qemu")
    code = (
        "import os, platform; from reefcast.forecast import installed, model; "
        "model.Model(installed.GENERAL).self_test();"
        "print(platform.machine(), os.getuid(), os.access('/var/lib/reefcast', os.W_OK), "
        "*sorted(os.listdir('/opt/reefcast')))"
    )
    said = run(
        *buildah,
        "run",
        "--isolation=chroot",
        f"-v={emulated}:/q:ro",
        container,
        "--",
        "/q/qemu",
        "-L",
        "/q",
        "-cpu",
        "cortex-a53",
        "/usr/bin/python3",
        "-c",
        code,
    )
    assert said.startswith("aarch64 10001 True") and "pandas" not in said


@pytest.mark.arm64
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(source, wheels, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    command = tmp_path / "venv/bin/reefcast"
    where = next(wheels.glob("reefcast-*.whl")).as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    pip_install = [*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(*pip_install, f"reefcast @ {where}")
    installed = {line.split("==")[0].lower() for line in run(*pip, "list", "--format=freeze").split()}
    assert {"flask", "apprise"} <= installed and not installed & {"pandas", "pyarrow", "scipy", "torch", "netcdf4"}
    refused = subprocess.run(
        [command, "train", "a.csv", "--out", "a.reef"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "pip install '.[train]'" in refused.stderr
    refused = subprocess.run([command, "watch", "--export", "a", "--out", "a.nc"], cwd=tmp_path, capture_output=True)
    assert b"pip install '.[files]'" in refused.stderr
    run(*pip_install, f"reefcast[demo] @ {where}")
    assert "forecast by general" in run(command, "demo", "--hours", "14", cwd=tmp_path, env={"PATH": os.defpath})


@pytest.mark.arm64
def test_the_python_examples_run_from_an_installed_wheel_and_give_the_commands_numbers(wheels, tmp_path):
    """The wheel goes into a folder of its own, and borrows only the libraries from this environment."""
    installed = tmp_path / "installed"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", installed, next(wheels.glob("reefcast-*.whl")))
    environment = os.environ | {"PYTHONPATH": f"{installed}{os.pathsep}{sysconfig.get_path('purelib')}"}

    def python(*arguments):  # -S leaves out the checkout's own editable install
        return run(sys.executable, "-S", *arguments, cwd=tmp_path, env=environment)

    python("-m", "reefcast_trainer.synthetic", "water.csv")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    keep = 'water.loc[:"2024-11"].to_csv("early.csv"); summer.to_csv("summer.csv"); forecasts.to_parquet("f.parquet")'
    said = python("-c", "\n".join([*examples, keep, "print(reefcast.__file__); print(scores)"]))
    assert str(installed) in said and "is no time zone" in said
    (tmp_path / "again").mkdir()
    python("-m", "reefcast", "train", "early.csv", "--position=37.2,-76.4", "--out", "again/site.reef")
    by_command = python("-m", "reefcast", "hindcast", "summer.csv", "--model", "again/site.reef", "--out", "g.parquet")
    assert by_command.endswith(said.rpartition("__init__.py\n")[2])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "f.parquet"), pd.read_parquet(tmp_path / "g.parquet"))
