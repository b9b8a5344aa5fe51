"""Every observation, once."""

import logging
from collections.abc import Iterator
from sqlite3 import Connection

import msgspec

from reefcast.core.times import DAY_S
from reefcast.messages import Observation

log = logging.getLogger(__name__)
_KEEP = """
INSERT INTO observations VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET revision = excluded.revision, utc_s = excluded.utc_s, payload = excluded.payload
"""
_UNSUMMARISE = "INSERT INTO days VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET summary = NULL WHERE summary IS NOT NULL"
_DECODER = msgspec.json.Decoder(Observation)


def keep(database: Connection, observation: Observation) -> None:
    """A repeat changes nothing; a correction of its time replaces it."""
    key = observation.buoy, observation.reading_id
    before = database.execute(
        "SELECT revision, utc_s FROM observations WHERE buoy = ? AND reading_id = ?", key
    ).fetchone()
    if before and before[0] >= observation.revision:
        return
    utc_s = observation.time.timestamp()
    database.execute(_KEEP, [*key, observation.revision, utc_s, msgspec.json.encode(observation)])
    for changed_s in [utc_s, before[1]] if before else [utc_s]:
        database.execute(_UNSUMMARISE, [observation.buoy, int(changed_s // DAY_S)])


def between(database: Connection, buoy: str, start_s: float, end_s: float) -> Iterator[Observation]:
    """In order, up to but not at `end_s`."""
    query = "SELECT payload FROM observations WHERE buoy = ? AND utc_s >= ? AND utc_s < ? ORDER BY utc_s, rowid"
    for (payload,) in database.execute(query, [buoy, start_s, end_s]):
        try:
            yield _DECODER.decode(payload)
        except (ValueError, TypeError):
            log.warning("a damaged reading of %s in the archive was passed over", buoy)
