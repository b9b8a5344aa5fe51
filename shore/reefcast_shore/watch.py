"""Joins the subscriber, the webhook and the page."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reefcast.daemon.host import sole_daemon
from reefcast_shore.archive import Archive
from reefcast_shore.fleet import Fleet
from reefcast_shore.server import make_server
from reefcast_shore.settings import WatchConfig
from reefcast_shore.subscriber import Subscriber
from reefcast_shore.webhook import Messenger


@contextmanager
def watching(
    config: WatchConfig, now_s: Callable[[], float], persistent: bool = True
) -> Iterator[tuple[str, Subscriber]]:
    """Yields the page's address, and the thread that must stay alive."""
    with sole_daemon(Path(config.state)):
        stopping, archive, fleet = (
            threading.Event(),
            Archive(Path(config.state)),
            Fleet(now_s, config.retired),
        )
        subscriber, messenger = (
            Subscriber(config.mqtt, fleet, archive, stopping, persistent),
            Messenger(config.webhook, archive, stopping),
        )

        def problems() -> list[str]:
            return [error for error in (subscriber.error, messenger.error) if error]

        with make_server((config.listen, config.port), fleet, archive, problems) as server:
            for thread in (
                subscriber,
                messenger,
                threading.Thread(target=server.serve_forever, args=[0.1], daemon=True),
            ):
                thread.start()
            try:
                yield f"http://{config.listen}:{server.server_port}/", subscriber
            finally:
                stopping.set()
                server.shutdown()
                subscriber.join(2)
