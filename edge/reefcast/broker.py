"""Connecting to the broker, and saying why that failed. The buoy, `probe` and `watch` share this."""

import ssl
import time
from typing import NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from reefcast.mqtt_settings import Mqtt

_TIMEOUT_S = 20
_MAX_INCOMING_BYTES = 1 << 18  # so that the broker keeps a huge retained message to itself
_SESSION_S = 90 * 86400
_RETAIN_NOT_SUPPORTED = 0x9A
_QOS_NOT_SUPPORTED = 0x9B
_STRICT_REMEDY = (
    "Python 3.13 and later refuse such a certificate. Make the authority's again with `-addext keyUsage=critical,"
    "keyCertSign`, and sign the broker's with `authorityKeyIdentifier=keyid`"
)
_CERTIFICATE_REMEDIES = {  # by OpenSSL's X509_V_ERR code
    9: "check the clock",
    10: "renew it, or check the clock",
    85: _STRICT_REMEDY,
    86: _STRICT_REMEDY,
    89: _STRICT_REMEDY,
    92: _STRICT_REMEDY,
}


class BrokerError(Exception):
    """The message names the cause and the remedy."""


class RetainRefusedError(BrokerError):
    """The will was to be retained, and this broker retains nothing."""


class Welcome(NamedTuple):
    """What the broker said on accepting the connection. Under MQTT 3.1.1 it states no limits."""

    session_present: bool
    receive_maximum: int
    max_packet_bytes: int
    retains: bool


def new_client(settings: Mqtt, client_id: str, persistent: bool = False) -> paho.Client:
    if settings.protocol == "5":
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, reconnect_on_failure=False)
    else:
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, not persistent, reconnect_on_failure=False)
    client.connect_timeout = _TIMEOUT_S  # its own 5 s is too short for a cellular link that is waking
    return client


def connect(client: paho.Client, settings: Mqtt, persistent: bool = False) -> Welcome:
    """Returns once the broker has accepted. The caller drives `client.loop`, because paho's own thread
    swallows the cause of a failure and cannot be stopped while a message is unanswered."""
    port = settings.port or (8883 if settings.tls else 1883)
    where = f"{settings.host}:{port}"
    answers = []
    client.on_connect = lambda _client, _data, flags, reason, properties: answers.append((flags, reason, properties))
    try:
        _open(client, settings, port, persistent)
        deadline = time.monotonic() + _TIMEOUT_S
        while not answers and time.monotonic() < deadline and client.loop(0.2) == paho.MQTT_ERR_SUCCESS:
            pass
    except ssl.SSLCertVerificationError as error:
        remedy = _CERTIFICATE_REMEDIES.get(error.verify_code, "check `ca_file` and `host`")
        raise BrokerError(f"{where}: {error.verify_message}; {remedy}") from error
    except (FileNotFoundError, PermissionError, UnicodeError) as error:
        name = getattr(error, "filename", None) or "a certificate or password file"
        raise BrokerError(f"cannot read {name}; check the paths under [mqtt], and their permissions") from error
    except (OSError, ValueError) as error:
        raise BrokerError(f"cannot reach {where} ({error}); check `host`, `port`, `tls` and the network") from error
    if not answers:
        raise BrokerError(f"{where} did not answer as a broker; check `port`, `tls` and `cert_file`{_aside(settings)}")
    flags, reason, properties = answers[0]
    _check_acceptance(reason, where, settings)
    return Welcome(
        flags.session_present,
        receive_maximum=getattr(properties, "ReceiveMaximum", 65535),
        max_packet_bytes=getattr(properties, "MaximumPacketSize", 1 << 28),
        retains=bool(getattr(properties, "RetainAvailable", True)),
    )


def _open(client: paho.Client, settings: Mqtt, port: int, persistent: bool) -> None:
    if settings.tls:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        client.tls_set_context(context)
    if settings.username:
        client.username_pw_set(settings.username, settings.password())
    if settings.protocol == "5":
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        if persistent:
            properties.SessionExpiryInterval = _SESSION_S
        else:
            properties.MaximumPacketSize = _MAX_INCOMING_BYTES
        client.connect(settings.host, port, settings.keepalive_s, clean_start=not persistent, properties=properties)
    else:
        client.connect(settings.host, port, settings.keepalive_s)


def _aside(settings: Mqtt) -> str:
    if settings.protocol == "5":
        return ", and that the broker speaks MQTT 5"
    return ', and that the broker allows retained messages and QoS 1; with `protocol = "5"` it would say'


def _check_acceptance(reason: ReasonCode, where: str, settings: Mqtt) -> None:
    refusal = f"{where} refused the connection ({reason})"
    if reason.value == _RETAIN_NOT_SUPPORTED:
        raise RetainRefusedError(f"{refusal}; allow retained messages")
    if reason.value == _QOS_NOT_SUPPORTED:
        raise BrokerError(f"{refusal}; allow QoS 1, without which nothing is known to arrive")
    if reason.is_failure:
        raise BrokerError(f"{refusal}; check `username` and the password{_aside(settings)}")


def hang_up(client: paho.Client) -> None:
    """Without a goodbye, so that the broker publishes the will."""
    if connection := client.socket():
        connection.close()
