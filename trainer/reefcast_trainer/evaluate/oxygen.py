"""How forecasts do when it matters: in low oxygen."""

import numpy as np
import pandas as pd

from reefcast.alerts.rules import Rule
from reefcast.core.arrays import Array
from reefcast.core.series import HORIZON_HOURS
from reefcast.core.variables import DO_MGL
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.prediction import Prediction
from reefcast_trainer.evaluate.falls import OXYGEN_RULES
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.metrics import rmse
from reefcast_trainer.windows import Windows

_LOW = OXYGEN_RULES[0].when[0].threshold


def _watched(windows: Windows) -> Array:
    """Windows in which oxygen was observed for the whole of the last day and the next."""
    watched: Array = ~np.isnan(
        np.hstack([windows.past()[:, -HORIZON_HOURS:, DO_MGL], windows.future()[..., DO_MGL]])
    ).any(axis=1)
    return watched


def _outcomes(windows: Windows, rule: Rule) -> pd.DataFrame:
    past = windows.past()[..., DO_MGL]
    future = windows.future()[..., DO_MGL]
    before = rule.fires({"do_mgl": past[:, -HORIZON_HOURS:]})
    ahead = rule.fires({"do_mgl": future})
    columns = {"event": ahead.any(axis=1), "yesterday": before.any(axis=1), "already": before[:, -1]}
    columns |= {"hours_ahead": 1 + ahead.argmax(axis=1), "lowest": future.min(axis=1), "hour": windows.issued()}
    return pd.DataFrame(columns).assign(rule=rule.name)


def follow(forecaster: Forecaster, train: Windows, test: Windows) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Replay a test period as the buoy would. Returns a row per forecast and rule, and a row per value."""
    history = pd.concat([_outcomes(batch[_watched(batch)], rule) for batch in train.batches() for rule in OXYGEN_RULES])
    rates = history.groupby(["rule", "yesterday"]).event.mean()
    replay = Replay(OXYGEN_RULES)
    outcomes = []
    values = []
    for batch, prediction in replay.forecasts(forecaster, test):
        kept = np.flatnonzero(_watched(batch))
        batch = batch[kept]
        prediction = Prediction(*(part[kept] for part in prediction))
        outcomes += [_outcomes(batch, rule) for rule in OXYGEN_RULES]
        lower, upper = prediction.band()
        arrays = {"actual": batch.future(), "value": prediction.value, "lower": lower, "upper": upper}
        arrays["naive"] = naive_forecasts(batch.past())[:, 1]
        values.append(pd.DataFrame({name: array[..., DO_MGL].ravel() for name, array in arrays.items()}))
    risks = pd.DataFrame(
        [(each.hour, each.rule, each.risk.probability, each.risk.worst, each.warned) for each in replay.risks],
        columns=["hour", "rule", "probability", "worst", "warned"],
    )
    warnings = pd.concat(outcomes).merge(risks, on=["hour", "rule"])
    warnings["recalibrated"] = [rates.get(key, float(key[1])) for key in zip(warnings.rule, warnings.yesterday)]
    return warnings, pd.concat(values)


def error_table(values: pd.DataFrame) -> pd.DataFrame:
    """In mg/L, from the values that `follow` returns."""
    groups = {
        "all hours": values,
        f"observed under {_LOW:g} mg/L": values[values.actual < _LOW],
        f"forecast under {_LOW:g} mg/L": values[values.value < _LOW],
    }
    rows = {
        name: {
            "values": len(group),
            "RMSE": float(rmse((group.value - group.actual).to_numpy())),
            "RMSE of 24 h ago": float(rmse((group.naive - group.actual).to_numpy())),
            "bias": (group.value - group.actual).mean(),
            "90 % band covers": group.actual.between(group.lower, group.upper).mean(),
        }
        for name, group in groups.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def warning_table(warnings: pd.DataFrame) -> pd.DataFrame:
    """Counts are in days: hourly forecasts over 24. A first day follows 24 hours above the threshold."""
    rows = {}
    for rule in OXYGEN_RULES:
        every = warnings[warnings.rule == rule.name]
        for suffix, group in (("", every), (", first days", every[~every.yesterday])):
            event = group.event
            warned = group.warned.astype(bool)
            rows[f"under {rule.when[0].threshold:g} mg/L{suffix}"] = {
                "days": len(group) / 24,
                "event days": event.sum() / 24,
                "hits": (event & warned).sum() / 24,
                "false alarms": (~event & warned).sum() / 24,
                "median lead, h": group.hours_ahead[event & warned & ~group.already].median(),
                "Brier": ((group.probability - event) ** 2).mean(),
                "Brier, as yesterday": (group.yesterday != event).mean(),
                "Brier, recalibrated": ((group.recalibrated - event) ** 2).mean(),
                "worst value's bias in events": (group.worst - group.lowest)[event].mean(),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def reliability_table(warnings: pd.DataFrame) -> pd.DataFrame:
    """How often low oxygen came, for each fifth of the probability that was given."""
    rows = warnings[warnings.rule == OXYGEN_RULES[0].name]
    bins = rows.groupby(np.minimum(rows.probability * 5 // 1, 4))
    table = pd.DataFrame({"days": bins.size() / 24, "forecast": bins.probability.mean(), "observed": bins.event.mean()})
    return table.rename(index=lambda number: f"{number / 5:.1f} to {(number + 1) / 5:.1f}")
