"""`reefcast.load_model`, `hindcast` and `score`."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from reefcast.alerts.rules import rules_from
from reefcast.core.arrays import Array
from reefcast.core.series import HISTORY_HOURS, HourlySeries
from reefcast.core.variables import present
from reefcast.durable import check_destination
from reefcast.errors import UserError
from reefcast.forecast.astronomy import Position
from reefcast.forecast.bundle import Bundle, Manifest
from reefcast.forecast.features import MIN_HISTORY_HOURS
from reefcast.forecast.installed import GENERAL, locate
from reefcast.forecast.likeness import unlike_training
from reefcast.forecast.model import Model
from reefcast.forecast.prediction import Prediction
from reefcast.outlets.files import FLAT, check_table, format_of, write_rows
from reefcast.outlets.series import Site
from reefcast_trainer.api import inputs
from reefcast_trainer.api.inputs import Data, File, Reading, log
from reefcast_trainer.evaluate import forecast_files
from reefcast_trainer.evaluate.replay import Forecaster, Replay, ReplayWithAlerts
from reefcast_trainer.evaluate.tally import Scores, Tally
from reefcast_trainer.windows import windows_of

_UNLIKE_SHARE = 1 / 3  # of the record's windows. Any site has odd days
_SAME_SITE_DEGREES = 0.2
_SAME_SPOT_DEGREES = 0.015  # some training sites' positions have only two decimals


class _Outputs(NamedTuple):
    out: Path | None
    alerts: Path | None
    risks: Path | None
    report: Path | None

    @classmethod
    def of(cls, *given: File | None) -> "_Outputs":
        return cls(*(Path(each) if each else None for each in given))

    def check(self, *sources: Path) -> None:
        options: dict[Path, str] = {}
        for option, path in self._asdict().items():
            if path and (other := options.setdefault(path.resolve(), option)) != option:
                raise UserError(f"--{option} and --{other} name the same file; give each its own")
        if self.out:
            check_table(self.out, *sources)
        for path in filter(None, (self.alerts, self.risks)):
            check_table(path, *sources, allowed=FLAT)
        if self.report:
            check_destination(self.report, *sources)
            if self.report.suffix.lower() not in (".html", ".htm"):
                raise UserError(f"cannot write {self.report}; a report is a web page, so end its name in .html")


def load_model(path: File = "general") -> Model:
    """Open a bundle, check its checksums and run its self-test. It holds native code, so open only one that you trust.

    Args:
        path: a .reef file, or "general" for the model that comes with reefcast.

    Returns:
        A model for `hindcast` and `score`. Printed, it is as `reefcast model show`; its `manifest` has those figures.
    """
    bundle = locate(str(path))
    inputs.check_exists(bundle)
    Bundle(bundle).verify()
    model = Model(bundle)
    model.self_test()
    return model


def _warn_if_foreign(manifest: Manifest, hourly: HourlySeries, position: Position | None) -> tuple[str, ...]:
    """The buoy's own checks, over the whole record. It returns what is unlike."""
    windows = np.array_split(hourly.values, max(len(hourly.hours) // HISTORY_HOURS, 1))
    here = present(hourly.values)
    found = [unlike_training(manifest, window) for window in windows if present(window) == here]
    counts = Counter(name for each in found for name in each)
    latest = {name: text for each in found for name, text in each.items()}
    problems = {name: latest[name] for name, count in counts.items() if count > _UNLIKE_SHARE * len(found)}
    problems |= unlike_training(manifest, hourly.values)
    trained_at = manifest.position if manifest.fitted_to_site else None
    if position and trained_at and np.abs(np.subtract(position, trained_at)).max() > _SAME_SITE_DEGREES:
        problems["position"] = "the model was trained at {:g}, {:g}, and not at --position".format(*trained_at)
    for problem in problems.values():
        warnings.warn(problem, stacklevel=4)
    return tuple(problems)


def _learnt_from(general: Manifest, station: str, position: Position | None, scored: pd.Index) -> tuple[str, ...]:
    """Its training records of the same station or spot, whose period holds a scored hour."""
    times = pd.to_datetime(scored, utc=True)
    names = []
    for site in general.sites:
        is_here = re.sub(r"_\d{4}-\d\d$", "", site.name) == station  # a second record's name ends in its years
        is_near = position is not None and np.abs(np.subtract(position, site.position)).max() <= _SAME_SPOT_DEGREES
        first, last = map(pd.Timestamp, site.period)
        if (is_here or is_near) and ((times >= first) & (times <= last)).any():
            names.append(site.name)
    return tuple(dict.fromkeys(names))


def _site_for(out: Path | None, station: str, position: Position | None, models: Position | None) -> Site:
    if out and position is None and models and format_of(out) == "NetCDF":
        log.info(f"{out} has the model's position, {models}; give --position if this is another site")
    return Site(station or (out.stem if out else ""), position or models)


def _replay(
    table: Data,
    chosen: Model | File,
    position: Position | None,
    weather_data: Data | None,
    outputs: _Outputs,
    reading: Reading,
    on_forecasts: Callable[[Array, Prediction], None] | None,
) -> Scores | None:
    """It scores, unless the caller takes the forecasts and no report needs that."""
    model = chosen if isinstance(chosen, Model) else load_model(chosen)
    sources, weather_sources = inputs.sources_in(table), inputs.weather_sources_in(weather_data)
    outputs.check(model.path, *inputs.paths_in(*sources, *weather_sources))
    if outputs.report:
        from reefcast_trainer.evaluate.hindcast_report import write_hindcast_report  # matplotlib is slow to load
    position = inputs.checked_position(position)
    options = inputs.read_options(reading)
    record = inputs.cleaned_record(sources, options)
    weather = inputs.weather_for(record.hourly, weather_sources, options, position)
    if weather and not model.weather_start:
        warnings.warn(f"{model.path} cannot use weather, here or on a buoy; train it again", stacklevel=3)
        weather = None
    unlike = _warn_if_foreign(model.manifest, record.hourly, position)

    manifest = model.manifest
    place = position or manifest.position
    tally = None
    general = model
    if on_forecasts is None or outputs.report:
        general = model if manifest.is_general else Model(GENERAL)
        has_learnt_here = manifest.fitted_to_site and "position" not in unlike
        tally = Tally(manifest.label, manifest.is_general, manifest.learnt_period if has_learnt_here else None)
    rivals = [] if general is model else [Forecaster.of(general, weather)]
    rules = rules_from(presets=[], own=[], off=[]) if tally or outputs.alerts or outputs.risks else []
    replay = ReplayWithAlerts(record, rules) if outputs.alerts else Replay(rules)
    windows = windows_of(record.hourly, place)
    site = _site_for(outputs.out, record.station, position, None if unlike else manifest.position)
    count = 0
    with forecast_files.writing(outputs.out, site, manifest.label, present(record.hourly.values)) as write:
        for replayed in replay.beside(rivals, Forecaster.of(model, weather), windows):
            batch, prediction = replayed.windows, replayed.own
            count += int((~np.isnan(prediction.value)).any(axis=(1, 2)).sum())
            write(batch.issued(), prediction)
            if on_forecasts:
                on_forecasts(batch.issued(), prediction)
            if tally:
                tally.add(replayed)
        if outputs.alerts and isinstance(replay, ReplayWithAlerts):
            raisings = replay.finish()
            write_rows(outputs.alerts, forecast_files.alert_rows(raisings))
            log.info(f"Wrote {len(raisings)} alerts to {outputs.alerts}")
        if (outputs.alerts or outputs.risks) and "do_mgl" not in record.layout.variables:
            log.info("No oxygen rule could be judged: they need mg/L, or per cent with temperature and salinity")
        if not count:
            raise UserError(
                f"nothing to forecast: a variable needs {MIN_HISTORY_HOURS} good hourly values within 48 hours"
            )
    if outputs.risks:
        write_rows(outputs.risks, forecast_files.risk_rows(replay.risks))
        log.info(f"Wrote {len(replay.risks)} probabilities to {outputs.risks}")
    if outputs.out:
        log.info(f"Wrote {count} forecasts by {manifest.label} to {outputs.out}")
    if weather:
        log.info(f"{replay.count_with_weather} had enough weather to use.")
        log.info("If that weather was observed and not forecast, these flatter: a buoy knows tomorrow's less well.")
    if tally is None:
        return None
    scores = tally.scores(windows, replay.risks)
    learnt_from = _learnt_from(general.manifest, record.station, site.position, scores.by_hour.index)
    scores = replace(scores, unlike=unlike, general_learnt_from=learnt_from)
    if outputs.report:
        write_hindcast_report(outputs.report, scores)
        log.info(f"Wrote {outputs.report}")
    return scores


def hindcast(
    table: Data,
    model: Model | File = "general",
    *,
    position: Position | None = None,
    weather: Data | None = None,
    out: File | None = None,
    alerts: File | None = None,
    risks: File | None = None,
    report: File | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """What a buoy would have forecast at each hour of a record, by the buoy's own code.

    Args:
        table: from `read`, or any table that it could read; or the files themselves.
        model: from `train` or `load_model`, a .reef file, or "general".
        position: (north, east) in degrees, which tells the general model the time of day and the season.
        weather: the weather forecast that was at hand each hour, as a table or a file.
        out, alerts, risks, report: files to write, as the options of `reefcast hindcast`.
        reading: `tz`, `column`, `date_order`, `station` and `depth`.

    Returns:
        A row for each hour, lead and variable: `issued_at`, `valid_at`, `variable`, `value`, and the 90 % band's
        `lower` and `upper`.

    Raises:
        UserError: the message names the cause and the remedy.

    Warns:
        UserWarning: if the water is unlike that which the model was trained on.
    """
    parts: list[pa.Table] = []

    def keep(issued: Array, prediction: Prediction) -> None:
        parts.append(forecast_files.typed_rows(issued, prediction))

    _replay(table, model, position, weather, _Outputs.of(out, alerts, risks, report), reading, keep)
    forecasts: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    return forecasts


def score(
    table: Data,
    model: Model | File = "general",
    *,
    position: Position | None = None,
    weather: Data | None = None,
    out: File | None = None,
    alerts: File | None = None,
    risks: File | None = None,
    report: File | None = None,
    **reading: Unpack[Reading],
) -> Scores:
    """Hindcast a record, and say how good that was. Hours that the model was trained on are left out.

    The arguments are those of `hindcast`. This is what `reefcast hindcast` calls and prints.

    Returns:
        The tables `errors`, `oxygen` and `by_lead`, and a `verdict` in words.
    """
    scores = _replay(table, model, position, weather, _Outputs.of(out, alerts, risks, report), reading, None)
    assert scores
    return scores
