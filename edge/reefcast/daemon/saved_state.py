"""What must outlast a restart besides the readings, and how it is kept in the store."""

import numpy as np
from msgspec import field

from reefcast.core.records import recast
from reefcast.daemon.timeline import Timeline
from reefcast.forecast.bands import Calibrators
from reefcast.forecast.weather_part import WeatherPart
from reefcast.pipeline import PipelineState
from reefcast.store.store import Store
from reefcast.store.stored import StoredState, StoredTimeline


class SavedState(PipelineState):
    closed_hour: int | None = None
    boot: str = ""  # in which that hour closed
    trusted: bool = False  # whether its time was
    model: str | None = None  # of the last forecast
    warnings: list[str] = field(default_factory=list)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # each variable's forecast low and high
    serviced_s: float | None = None
    board_serial: str = ""
    unwiped_s: dict[str, float] = field(default_factory=dict)  # by instrument, as of its last reading


def load_state(store: Store) -> SavedState:
    stored = store.state("memory", StoredState)
    return recast(stored, SavedState) if stored else SavedState()


def load_timeline(store: Store) -> Timeline | None:
    stored = store.state("timeline", StoredTimeline)
    return recast(stored, Timeline) if stored else None


def load_calibrators(store: Store) -> Calibrators:
    calibrators = Calibrators(store.state("bands", list[str]) or ())
    for place, calibrator in enumerate(calibrators.calibrators):
        if store.state(f"bands:{place}:has_weather", bool):
            calibrator.weather = WeatherPart()
        for name, part in calibrator.parts().items():
            data = store.state(f"bands:{place}:{name}", bytes)
            if data and len(data) == part.nbytes:  # not so once the table of variables has grown
                part[...] = np.frombuffer(data, part.dtype).reshape(part.shape)
    return calibrators


def state_rows(state: SavedState, timeline: Timeline) -> dict[str, object]:
    return {"memory": recast(state, StoredState), "timeline": recast(timeline, StoredTimeline)}


def calibrator_rows(calibrators: Calibrators) -> dict[str, object]:
    rows: dict[str, object] = {"bands": calibrators.models}
    for place, calibrator in enumerate(calibrators.calibrators):
        rows[f"bands:{place}:has_weather"] = calibrator.weather is not None
        rows |= {f"bands:{place}:{name}": part.tobytes() for name, part in calibrator.parts().items()}
    return rows
