"""What the page can see of `watch`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from reefcast_shore.archive.database import Archive
from reefcast_shore.desk import Desk
from reefcast_shore.settings import WatchConfig

View = dict[str, object]
_POSITION_CHANNEL = re.compile(r"(^|_)(lat|lon|long|lng|latitude|longitude|northing|easting)(_|\d|$)", re.I)


class Shore(NamedTuple):
    config: WatchConfig
    desk: Desk
    archive: Archive
    is_listening: Callable[[], bool]
    problems: Callable[[], list[str]]  # in a technician's words

    @property
    def has_login(self) -> bool:
        return self.config.password_file is not None

    def may_show(self, channel: str) -> bool:
        """A position tells a thief where the equipment is, and a logger may send one as channels."""
        return self.has_login or not _POSITION_CHANNEL.search(channel)
