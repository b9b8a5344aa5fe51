"""`reefcast weather`."""

from argparse import Namespace
from datetime import UTC, date, datetime

import numpy as np

from reefcast.core.times import HOUR_S, iso
from reefcast.core.weather import NO_WEATHER, WEATHER_VARIABLES, overlaid
from reefcast.errors import UserError
from reefcast.outlets.files import check_table, write_hourly
from reefcast.outlets.series import Site
from reefcast_shore.settings import WeatherService, load_watch_config
from reefcast_shore.weather import open_meteo

_FIRST_DAY = date(1940, 1, 1)
_MAX_YEARS = 20  # a year counts as 26 calls, and the free service takes 600 a minute


def main(arguments: Namespace) -> None:
    first: date = arguments.first
    last: date = arguments.last
    if not _FIRST_DAY <= first <= last <= datetime.now(UTC).date():
        raise UserError(f"--from and --to must be in that order, between {_FIRST_DAY} and today")
    if last.year - first.year >= _MAX_YEARS:
        raise UserError(f"at most {_MAX_YEARS} years can be fetched at once; training uses only the last three")
    site = Site(arguments.out.stem, arguments.position)
    check_table(arguments.out, *filter(None, [arguments.config]))
    service = load_watch_config(arguments.config).weather or WeatherService()
    years = [(date(year, 1, 1), date(year, 12, 31)) for year in range(first.year, last.year + 1)]
    weather = NO_WEATHER
    for start, end in years:
        try:
            weather = overlaid(
                weather, open_meteo.history(service, arguments.position, max(start, first), min(end, last))
            )
        except UserError as error:
            if not len(weather.hours):
                raise
            write_hourly(arguments.out, weather, WEATHER_VARIABLES, site)
            raise UserError(
                f"{error}. {arguments.out} has the years before; fetch the rest with --from {start}"
            ) from error
    hours = weather.hours[~np.isnan(weather.values).all(axis=1)]
    if not hours.size:
        raise UserError("the service has no weather for those days yet; the last few come late")
    write_hourly(arguments.out, weather, WEATHER_VARIABLES, site)
    print(f"Wrote {len(hours)} hours, {iso(hours[0] * HOUR_S)} to {iso(hours[-1] * HOUR_S)}, to {arguments.out}")
    print("This is the weather as it turned out, so a hindcast with it flatters. `train` allows for that.")
    print(open_meteo.CREDIT)
