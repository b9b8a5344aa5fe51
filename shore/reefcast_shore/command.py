"""`reefcast watch`."""

import logging
import signal
import sys
import time
from argparse import Namespace
from pathlib import Path

from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.core.weather import WEATHER_VARIABLES
from reefcast.errors import UserError
from reefcast.plain_csv import weather_beside, write_plain_csv
from reefcast.quality.hourly import resample
from reefcast.quality.recent import series_of
from reefcast_shore.archive import Archive
from reefcast_shore.notices import Notice
from reefcast_shore.settings import WatchConfig, load_watch_config
from reefcast_shore.watch import watching
from reefcast_shore.webhook import post


def export(config: WatchConfig, buoy: str, out: Path | None) -> None:
    if out is None:
        raise UserError("--export needs --out FILE")
    archive = Archive(Path(config.state))
    trusted = (each for each in archive.all_observations(buoy) if each.time_trusted)
    series = series_of(((each.time.timestamp(), each.received_values()) for each in trusted), FORECAST_VARIABLES)
    if not len(series.times_s):
        raise UserError(
            f"{config.state} has no reading with a trusted time from {buoy!r}; "
            f"its buoys are: {', '.join(archive.buoys()) or 'none'}"
        )
    write_plain_csv(out, resample(series))
    print(f"Wrote {out}")
    weather = archive.weather(buoy)
    if len(weather.hours):
        write_plain_csv(weather_beside(out), weather, WEATHER_VARIABLES)
        print(f"Wrote {weather_beside(out)}, the weather as it was forecast a day ahead, for `train --weather`")


def main(arguments: Namespace) -> None:
    config = load_watch_config(arguments.config)
    if arguments.export:
        export(config, arguments.export, arguments.out)
    elif arguments.test_webhook:
        if config.webhook is None:
            raise UserError("no webhook is configured; add [webhook] with a `url` to the file given as --config")
        post(config.webhook, Notice("reefcast: test", "This is a test. Alerts will arrive like this.", "high"))
        print("The webhook accepted a test notification.")
    else:
        logging.getLogger("reefcast_shore").setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with watching(config, time.time) as (address, subscriber):
            print(
                f"The fleet is at {address}"
                + ("" if config.webhook else " (no webhook is set, so nobody will be woken)"),
                flush=True,
            )
            subscriber.join()
            raise UserError("the subscriber stopped unexpectedly; start it again")
