"""The `[mqtt]` table, of a buoy's configuration and of `watch`'s."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reefcast.tomlfile import Settings


class Mqtt(Settings, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "localhost"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    keepalive_s: Annotated[int, Meta(ge=1, le=3600)] = 120
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    username: str | None = None
    password_file: str | None = None
    allow_cleartext_password: bool = False

    def __post_init__(self) -> None:
        if (self.ca_file or self.cert_file or self.key_file) and not self.tls:
            raise ValueError("certificates are given, so set `tls = true`")
        if self.username and not (self.tls or self.allow_cleartext_password or _is_loopback(self.host)):
            raise ValueError(
                f"the password would cross the network to {self.host} in clear; "
                "set `tls = true`, or `allow_cleartext_password = true`"
            )
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`")

    def password(self) -> str | None:
        """From `password_file`, or else from the systemd credential `mqtt-password`."""
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        path = self.password_file or (credentials and Path(credentials, "mqtt-password"))
        return Path(path).read_text("utf-8-sig").strip("\r\n") if path else None

    def relative_to(self, folder: Path) -> "Mqtt":
        keys = ("ca_file", "cert_file", "key_file", "password_file")
        return msgspec.structs.replace(self, **{k: str(folder / getattr(self, k)) for k in keys if getattr(self, k)})


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
