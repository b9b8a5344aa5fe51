"""A buoy's process and a shore that sends to it, on a Mosquitto with the example ACL. The water is synthetic."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

import msgspec
from farm import START_S, healthy
from support import REEFCAST, ROOT, Mosquitto, Subscriber, eventually, process, reefcast, tool

from reefcast.config import load_config
from reefcast.downlink.ledger import read_ledger
from reefcast.downlink.protocol import Command, sha256_of
from reefcast.downlink.signatures import load_private_key, sign
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort

FINAL = "done", "refused"


def guarded_broker(folder, buoy):
    """Settings with the example ACL. Only a test's own subscriber is anonymous, and it may do anything."""
    (folder / "password").write_text("s3cret")
    (folder / "passwd").touch(0o600)
    for user in (buoy, "watch"):
        subprocess.run([tool("mosquitto_passwd"), "-b", folder / "passwd", user, "s3cret"], check=True)
    (folder / "acl").write_text("topic readwrite #\n" + (ROOT / "deploy/mosquitto/reefcast.acl").read_text())
    return f"allow_anonymous true\npassword_file {folder}/passwd\nacl_file {folder}/acl\nmax_packet_size 100000"


def write_shore(folder, broker_port):
    """watch.toml and fleet.key. Returns the start of a `send` command."""
    login = 'username = "watch"\npassword_file = "password"'
    (folder / "watch.toml").write_text(f'port = 0\n[mqtt]\nhost = "127.0.0.1"\nport = {broker_port}\n{login}\n')
    reefcast("key", "--out", folder / "fleet.key")
    return "send", "--config", folder / "watch.toml", "--key", folder / "fleet.key"


class Relay:
    """The buoy's link. It holds up a transfer once `allowance` bytes of it have come down."""

    def __init__(self, broker_port):
        self.allowance = float("inf")
        self.passed = 0
        self.holding = threading.Event()
        self._broker_port = broker_port
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._broker_port))
                self._sockets += [near, far]
                is_transfer = threading.Event()
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(*ends, is_transfer), daemon=True).start()

    def _pass_on(self, source, sink, downwards, is_transfer):
        with suppress(OSError):
            while data := source.recv(4096):
                if not downwards and b"north-downlink" in data:
                    is_transfer.set()
                if downwards and is_transfer.is_set():
                    self.passed += len(data)
                    if self.passed > self.allowance:
                        self.holding.set()
                        return
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()


class Harbour:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.oxygen = {}  # in place of healthy water's
        self.daemon = None
        self.stack = ExitStack()
        self.broker = self.stack.enter_context(Mosquitto(folder, guarded_broker(folder, "north")))
        self.heard = self.stack.enter_context(Subscriber(self.broker.port))
        self.link = Relay(self.broker.port)
        self.stack.callback(self.link.close)
        self._send = write_shore(folder, self.broker.port)
        self.config_file = folder / "reefcast.toml"
        self.config_file.write_text(self.config_text())
        self.set_clock(START_S)
        sonde = VIRTUAL["line"](load_config(self.config_file).instrument[0], self._water)
        self.stack.enter_context(VirtualPort(folder / "sonde", sonde))

    def config_text(self, top="", port=None, mqtt="", sonde="sonde", more=""):
        return (
            f'buoy = "north"\n{top}\n[downlink]\npublic_key_file = "fleet.key.pub"\n'
            f'[mqtt]\nhost = "127.0.0.1"\nport = {port or self.link.port}\n'
            f'username = "north"\npassword_file = "password"\n{mqtt}\n'
            f'[[instrument]]\ndriver = "line"\nport = "{sonde}"\npoll = "?"\ntimeout_s = 5\n'
            f'channels = ["temperature", "salinity", "do_mgl"]\n{more}'
        )

    def _water(self):
        return healthy((self.now_s - START_S) / 60) | self.oxygen

    def set_clock(self, now_s, trusted=True):
        self.now_s = now_s
        (self.folder / "clock.new").write_text(f"{now_s} {'trusted' if trusted else ''}")
        (self.folder / "clock.new").replace(self.folder / "clock")

    def _command(self, *options):
        program = [sys.executable, ROOT / "tests/file_clock.py", self.folder / "clock"]
        return [*program, "run", "--config", self.config_file, *options]

    def start(self):
        runs = {health["run"] for health in self.heard.of("health")}
        self.daemon = self.stack.enter_context(process(self._command()))
        eventually(lambda: {health["run"] for health in self.heard.of("health")} - runs)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def wake_once(self):
        subprocess.run(self._command("--once"), check=True, timeout=100)

    def pass_hour(self):
        """Returns once its reading is ashore."""
        self.set_clock((self.now_s // 3600 + 1) * 3600 + 1)
        eventually(lambda: self.now_s in self.reading_times_s())

    def reading_times_s(self):
        times = (datetime.fromisoformat(each["time"]) for each in self.heard.of("observation"))
        return {time.timestamp() for time in times}

    def health(self):
        return self.heard.of("health")[-1]

    def send(self, *words, ok=True):
        return reefcast(*self._send, "north", *words, ok=ok, timeout=100)

    @contextmanager
    def sending(self, *words):
        """Yields the process, once the broker has its command."""
        command = [*REEFCAST, *self._send, "north", *words]
        with process(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as sender:
            while "Ctrl-C" not in (line := sender.stdout.readline()) and "already" not in line:
                assert line
            yield sender

    def signed(self, action="service end", content=b"", key="fleet.key", **changes):
        """As `send` would make it, but for the changes."""
        ledger = read_ledger(self.state)
        fields = {"buoy": "north", "installation": ledger.installation, "counter": ledger.counter + 1, "action": action}
        fields |= {"sha256": sha256_of(content), "size_bytes": len(content)}
        return sign(Command(**fields | changes), load_private_key(self.folder / key))

    def post(self, *commands):
        self.heard.client.publish("reefcast/north/command", msgspec.json.encode(commands), qos=1).wait_for_publish()

    def answer_to(self, signed):
        def final():
            standing = json.loads([payload for name, payload in self.heard.received if name.endswith("/downlink")][-1])
            return next((a for a in standing["answers"] if a["id"] == signed.id and a["stage"] in FINAL), None)

        return eventually(final)
