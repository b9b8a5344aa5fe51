"""Joins the subscriber, the post, the housekeeper, the heartbeat, the weather and the page."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from reefcast.lock import exclusive_lock
from reefcast_shore.archive.database import Archive
from reefcast_shore.desk import Desk
from reefcast_shore.heartbeat import Heartbeat
from reefcast_shore.housekeeper import Housekeeper
from reefcast_shore.notices.post import Post
from reefcast_shore.page.app import make_app
from reefcast_shore.page.server import serving
from reefcast_shore.page.shore import Shore
from reefcast_shore.settings import WatchConfig
from reefcast_shore.subscriber import Subscriber
from reefcast_shore.weather import open_meteo
from reefcast_shore.weather.courier import Courier, WeatherSource


@contextmanager
def watching(
    config: WatchConfig, now_s: Callable[[], float], persistent: bool = True, weather: WeatherSource | None = None
) -> Iterator[tuple[str, Subscriber]]:
    """Yields the page's address, and the thread that must stay alive. The demo brings its own `weather`."""
    if config.weather:
        weather = WeatherSource(partial(open_meteo.forecast, config.weather), open_meteo.CREDIT)
    stopping = threading.Event()
    post = Post(config, now_s, stopping)
    with exclusive_lock(Path(config.state)), closing(Archive(Path(config.state))) as archive:
        desk = Desk(config, archive, post, now_s)
        subscriber = Subscriber(config.mqtt, desk, stopping, persistent, wants_weather=bool(config.positions))
        housekeeper = Housekeeper(desk, archive, config.archive_mb, stopping)

        def can_wake_everyone() -> bool:
            return subscriber.is_listening() and not post.unreachable()

        heartbeat = Heartbeat(config.heartbeat_url or "", can_wake_everyone, stopping)
        afloat = {name: position for name, position in config.positions.items() if name not in config.retired}
        courier = Courier(weather, afloat, config.mqtt, now_s, stopping) if weather else None

        def problems() -> list[str]:
            errors = [subscriber.error, *post.errors(), desk.disk_error, heartbeat.error]
            errors.append(courier.error if courier else None)
            return [*filter(None, errors), *housekeeper.thinning.values()]

        app = make_app(Shore(config, desk, archive, subscriber.is_listening, problems))
        with serving(app, config.listen, config.port) as address:
            post.start()
            subscriber.start()
            housekeeper.start()
            if config.heartbeat_url:
                heartbeat.start()
            if courier:
                courier.start()
            try:
                yield address, subscriber
            finally:
                stopping.set()
                subscriber.join(2)
                housekeeper.join(2)
                post.join()
                desk.save()
