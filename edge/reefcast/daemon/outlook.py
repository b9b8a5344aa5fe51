"""What happens when an hour closes: the forecast and its score. No I/O."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from reefcast.alerts import board, coral
from reefcast.config import Config
from reefcast.forecast.chain import Answer
from reefcast.forecast.naive import naive_forecasts
from reefcast.forecast.prediction import DECIMALS, Prediction
from reefcast.forecast.tracker import Tracker
from reefcast.messages import Forecast, HeatStress, History, VariableForecast
from reefcast.quality.checks import MISSING
from reefcast.reading import Stamp
from reefcast.times import hour_moment
from reefcast.variables import HORIZON, TEMPERATURE, UNITS, VARIABLES, Array, present


class Memory(Struct):
    """What must outlast a restart, besides the readings."""

    closed_hour: int | None = None
    boot: str = ""  # in which that hour closed
    trusted: bool = False
    model: str | None = None
    warnings: list[str] = []
    ranges: dict[str, tuple[float, float]] = {}
    alerts: board.Board = field(default_factory=board.Board)
    daily_temperature: dict[int, float] = {}
    serviced_s: float | None = None
    board_serial: str = ""
    unwiped_s: dict[str, float] = {}  # by instrument, as of its last reading


class Outlook:
    def __init__(self, config: Config, memory: Memory, saved: Callable[[str], bytes | None]) -> None:
        self._config, self.memory, self._rules = config, memory, config.alerts.rules()
        self.tracker = Tracker()
        for name, part in self.tracker.parts().items():
            if (data := saved(f"tracker:{name}")) and len(data) == part.nbytes:
                part[...] = np.frombuffer(data, part.dtype).reshape(part.shape)

    def state(self) -> dict[str, object]:
        return {"memory": self.memory} | {
            f"tracker:{name}": part.tobytes() for name, part in self.tracker.parts().items()
        }

    def forget_hours(self) -> None:
        """The labels of past hours no longer mean what they did."""
        self.memory.closed_hour = None
        self.tracker.issued_hours[:] = -1

    def heat_stress(self, hour: int) -> HeatStress | None:
        mean = self._config.alerts.max_monthly_mean
        return None if mean is None else coral.heat_stress(self.memory.daily_temperature, (hour + 1) // 24 - 1, mean)

    def close(self, hour: int, window: Array, flags: Array, answer: Answer | None, now: Stamp) -> Forecast | None:
        memory = self.memory
        memory.closed_hour, memory.boot, memory.trusted, memory.ranges = hour, now.boot, now.trusted, {}
        if now.trusted:
            memory.daily_temperature = coral.with_yesterday(memory.daily_temperature, hour, window[:, TEMPERATURE])
        self.tracker.settle(hour, window[-1].astype(np.float32))
        if answer is None or not present(answer.prediction.value):
            return None
        if answer.model != memory.model:  # one model's errors say nothing of another's
            self.tracker = Tracker()
        memory.model, memory.warnings = answer.model, answer.warnings
        prediction = self.tracker.issue(hour, answer.prediction, naive_forecasts(window[None])[0])
        futures = prediction.futures(answer.paths)
        variables = _variables(prediction)
        memory.ranges = {name: (round(min(v.value), 3), round(max(v.value), 3)) for name, v in variables.items()}
        return Forecast(
            buoy=self._config.buoy,
            time_trusted=now.trusted,
            issued_at=hour_moment(hour),
            valid_at=[hour_moment(hour + lead) for lead in range(1, HORIZON + 1)],
            model=answer.model,
            variables=variables,
            history={
                name: History(UNITS[name], [None if np.isnan(x) else x for x in values.tolist()], marks.tolist())
                for name, values, marks in zip(VARIABLES, window.T, flags.T)
                if (marks != MISSING).any()
            },
            risks={rule.name: risk for rule in self._rules if (risk := rule.risk(hour, window, futures))},
            sequence=memory.alerts.next_sequence(now.utc_s),
        )


def _variables(prediction: Prediction) -> dict[str, VariableForecast]:
    columns = np.array([prediction.value, *prediction.band()], float).round(DECIMALS).transpose(2, 0, 1)
    return {
        VARIABLES[i]: VariableForecast(UNITS[VARIABLES[i]], *columns[i].tolist()) for i in present(prediction.value)
    }
