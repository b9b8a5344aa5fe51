"""`reefcast watch`."""

import logging
import signal
import sys
import time
from argparse import Namespace
from contextlib import closing
from functools import partial
from pathlib import Path

from reefcast.broker import BrokerError
from reefcast.core.reading import new_id
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast.outlets.export import export
from reefcast.outlets.files import check_table, weather_beside, write_hourly
from reefcast.outlets.series import Site
from reefcast.uplink.link import Link
from reefcast_shore.archive import state, weather
from reefcast_shore.archive.database import Archive
from reefcast_shore.archive.format import FILE_NAME
from reefcast_shore.archive.tables import Record
from reefcast_shore.notices import fleet_words, webhook
from reefcast_shore.notices.post import WEBHOOK, services_of
from reefcast_shore.notices.sender import Send
from reefcast_shore.settings import Person, WatchConfig, load_watch_config
from reefcast_shore.watch import watching


def _export(config: WatchConfig, buoy: str, out: Path, raw: bool) -> None:
    check_table(out, Path(config.state, FILE_NAME))
    site = Site(buoy, config.positions.get(buoy))
    with Archive(Path(config.state)).reading() as database:
        record = Record(database, buoy)
        if next(record.readings(), None) is None:
            known = ", ".join(state.buoys(database)) or "none"
            raise UserError(f"{config.state} has no reading from {buoy!r}; its buoys are: {known}")
        export(out, record.readings(), site, raw)
        print(f"Wrote {out}")
        day_ahead = weather.since(database, buoy)
    if len(day_ahead.hours) and not raw:
        write_hourly(weather_beside(out), day_ahead, WEATHER_VARIABLES, site)
        print(f"Wrote {weather_beside(out)}, the weather as it was forecast a day ahead, for `train --weather`")


def _send_trial(person: Person, services: list[Send]) -> None:
    problems = []
    for send in services:
        try:
            send(fleet_words.trial(time.time(), person.style))
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError(f"{len(problems)} of {len(services)} failed: " + "\n".join(problems))


def _test_webhook(config: WatchConfig) -> None:
    if config.webhook is None:
        raise UserError(
            "no webhook is configured; add [webhook] with a `url` to the file given as --config, "
            "or try a [[recipient]] with --test-recipient NAME"
        )
    _send_trial(WEBHOOK, [partial(webhook.post, config.webhook)])
    print("The webhook accepted a test notification.")
    _test_broker(config)


def _test_recipient(config: WatchConfig, name: str) -> None:
    recipients = {each.name: each for each in config.recipient}
    if name not in recipients:
        raise UserError(
            f"no [[recipient]] is named {name!r}; the file given as --config has: {', '.join(recipients) or 'none'}"
        )
    _send_trial(recipients[name], services_of(recipients[name]))
    print(f"Every service of {name} accepted a test notification.")
    _test_broker(config)


def _test_broker(config: WatchConfig) -> None:
    """A phone may be set up before the broker is, so this does not fail the command."""
    try:
        with closing(Link(config.mqtt, f"reefcast-test-{new_id()[:8]}")) as link:
            link.client.disconnect()
    except (BrokerError, UserError) as error:
        print(f"But no alarm can arrive until `watch` reaches the broker: {error}")
    else:
        print(f"The broker at {config.mqtt.host} accepted the login.")


def _watch(config: WatchConfig) -> None:
    logging.getLogger("reefcast_shore").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with watching(config, time.time) as (address, subscriber):
        caveat = "" if config.webhook or config.recipient else " (there is no recipient, so nobody will be woken)"
        print(f"The fleet is at {address}{caveat}", flush=True)
        if config.password_file is None and any(each.repeat_after_minutes for each in config.recipient):
            print("Alarms will repeat, but nobody can acknowledge one until `password_file` is set.", flush=True)
        subscriber.join()
        raise UserError("the subscriber stopped unexpectedly; start it again")


def main(arguments: Namespace) -> None:
    config = load_watch_config(arguments.config)
    if bool(arguments.export) != bool(arguments.out) or (arguments.raw and not arguments.export):
        raise UserError("to export a record, give both --export BUOY and --out FILE")
    if arguments.export:
        _export(config, arguments.export, arguments.out, arguments.raw)
    elif arguments.test_webhook:
        _test_webhook(config)
    elif arguments.test_recipient is not None:
        _test_recipient(config, arguments.test_recipient)
    else:
        _watch(config)
