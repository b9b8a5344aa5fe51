"""Connecting to the broker, and saying why that failed. The buoy, `probe` and `watch` share this."""

import ssl
import time
from typing import NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from reefcast.config import Mqtt

_TIMEOUT_S = 20
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's verification codes


class BrokerError(Exception):
    """The message names the cause and the remedy."""


class Welcome(NamedTuple):
    """What the broker said on accepting the connection."""

    session_present: bool


def new_client(settings: Mqtt, client_id: str, persistent: bool = False) -> paho.Client:
    if settings.protocol == "5":
        return paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, reconnect_on_failure=False)
    return paho.Client(CallbackAPIVersion.VERSION2, client_id, not persistent, reconnect_on_failure=False)


def connect(client: paho.Client, settings: Mqtt, persistent: bool = False) -> Welcome:
    """Returns once the broker has accepted. The caller drives `client.loop`, because paho's own thread
    swallows the cause of a failure and cannot be stopped while a message is unanswered."""
    port = settings.port or (8883 if settings.tls else 1883)
    where = f"{settings.host}:{port}"
    answers = []
    client.on_connect = lambda _client, _data, flags, reason, _properties: answers.append((flags, reason))
    try:
        if settings.tls:
            context = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                context.load_cert_chain(settings.cert_file, settings.key_file, password="")
            client.tls_set_context(context)
        if settings.username:
            client.username_pw_set(settings.username, settings.password())
        if persistent and settings.protocol == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = 90 * 86400
            client.connect(settings.host, port, settings.keepalive_s, clean_start=False, properties=properties)
        else:
            client.connect(settings.host, port, settings.keepalive_s)
        deadline = time.monotonic() + _TIMEOUT_S
        while not answers and time.monotonic() < deadline and client.loop(0.2) == paho.MQTT_ERR_SUCCESS:
            pass
    except ssl.SSLCertVerificationError as error:
        remedies = {_NOT_YET_VALID: "check the clock", _EXPIRED: "renew it, or check the clock"}
        remedy = remedies.get(error.verify_code, "check `ca_file` and `host`")
        raise BrokerError(f"{where}: {error.verify_message}; {remedy}") from error
    except (FileNotFoundError, PermissionError, UnicodeError) as error:
        raise BrokerError(
            f"cannot read {getattr(error, 'filename', None) or 'a certificate or password file'}; "
            "check the paths under [mqtt]"
        ) from error
    except (OSError, ValueError) as error:
        raise BrokerError(f"cannot reach {where} ({error}); check `host`, `port`, `tls` and the network") from error
    if not answers:
        raise BrokerError(
            f'{where} did not answer as a broker; check `port`, `tls` and `cert_file`, or try `protocol = "3.1.1"`'
        )
    flags, reason = answers[0]
    if reason.is_failure:
        raise BrokerError(f"{where} refused the connection ({reason}); check `username`, the password and `protocol`")
    return Welcome(flags.session_present)


def hang_up(client: paho.Client) -> None:
    """Without a goodbye, so that the broker publishes the will."""
    if connection := client.socket():
        connection.close()
