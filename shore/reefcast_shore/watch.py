"""Joins the subscriber, the webhook, the heartbeat, the weather and the page."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from reefcast.lock import exclusive_lock
from reefcast_shore.archive import Archive
from reefcast_shore.desk import Desk
from reefcast_shore.heartbeat import Heartbeat
from reefcast_shore.server import make_server
from reefcast_shore.settings import WatchConfig
from reefcast_shore.subscriber import Subscriber
from reefcast_shore.views import View, buoy_view, fleet_view, weather_view
from reefcast_shore.weather import open_meteo
from reefcast_shore.weather.courier import Courier, WeatherSource
from reefcast_shore.webhook import WebhookSender


@contextmanager
def watching(
    config: WatchConfig, now_s: Callable[[], float], persistent: bool = True, weather: WeatherSource | None = None
) -> Iterator[tuple[str, Subscriber]]:
    """Yields the page's address, and the thread that must stay alive. The demo brings its own `weather`."""
    if config.weather:
        weather = WeatherSource(partial(open_meteo.forecast, config.weather), open_meteo.CREDIT)
    with exclusive_lock(Path(config.state)), closing(Archive(Path(config.state))) as archive:
        stopping = threading.Event()
        desk = Desk(archive, now_s, config.retired)
        subscriber = Subscriber(config.mqtt, desk, stopping, persistent, wants_weather=bool(config.positions))
        sender = WebhookSender(config.webhook, desk.outbox, stopping)

        def can_wake_someone() -> bool:
            return subscriber.is_listening() and sender.is_alive() and not sender.error

        heartbeat = Heartbeat(config.heartbeat_url or "", can_wake_someone, stopping)
        afloat = {name: position for name, position in config.positions.items() if name not in config.retired}
        courier = Courier(weather, afloat, config.mqtt, now_s, stopping) if weather else None

        def api(path: str) -> View | None:
            errors = (subscriber.error, sender.error, desk.disk_error, heartbeat.error, courier and courier.error)
            common = {"now_s": now_s(), "problems": list(filter(None, errors)), "ignored": desk.fleet.ignored}
            listening = subscriber.is_listening()
            if path == "/api/fleet":
                return common | {"buoys": fleet_view(list(desk.fleet.buoys.values()), now_s(), listening)}
            if buoy := desk.fleet.buoys.get(path.removeprefix("/api/buoy/")):
                return (
                    common
                    | buoy_view(buoy, archive, now_s(), listening)
                    | weather_view(desk.weather.get(buoy.name), archive)
                )
            return None

        with make_server((config.listen, config.port), api) as server:
            subscriber.start()
            sender.start()
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            if config.heartbeat_url:
                heartbeat.start()
            if courier:
                courier.start()
            try:
                yield f"http://{config.listen}:{server.server_port}/", subscriber
            finally:
                stopping.set()
                server.shutdown()
                subscriber.join(2)
                sender.join(1)
                if not subscriber.is_alive():
                    desk.save()
