"""A real ntfy server and a real SMTP server, on loopback."""

import json
from email import message_from_bytes, policy
from urllib.request import urlopen

from aiosmtpd.controller import Controller
from support import eventually, free_port, listening, process, tool


class Ntfy:
    def __init__(self, folder, *options):
        self.port = free_port()
        (folder / "ntfy.yml").write_text("visitor-request-limit-exempt-hosts: 127.0.0.1\n")
        command = [tool("ntfy"), "serve", "--config", folder / "ntfy.yml", "--listen-http", f"127.0.0.1:{self.port}"]
        self._running = process([*command, "--log-level", "error", *options])

    def __enter__(self):
        self._running.__enter__()
        eventually(lambda: listening(self.port))
        return self

    def __exit__(self, *error):
        self._running.__exit__(*error)

    def url(self, topic):
        return f"ntfy://127.0.0.1:{self.port}/{topic}"

    def messages(self, topic):
        """As a phone gets them, oldest first."""
        with urlopen(f"http://127.0.0.1:{self.port}/{topic}/json?poll=1") as answer:
            return [{"priority": 3} | json.loads(line) for line in answer]

    def titles(self, topic):
        return [message["title"] for message in self.messages(topic)]


class MailServer:
    def __init__(self):
        self.mails = []
        self._controller = Controller(self, hostname="127.0.0.1", port=free_port(), ready_timeout=30)

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def url(self, address):
        return f"mailto://127.0.0.1:{self._controller.port}?from=watch@farm.example&to={address}"
