"""From the water to the phone: a pseudo-terminal, the real daemon, Mosquitto, the real `watch` and a webhook."""

import math
import time
from contextlib import ExitStack, suppress

from support import START, Subscriber, eventually, get, kept

from reefcast.config import load_config
from reefcast.core.seawater import oxygen_solubility_mgl
from reefcast.daemon.loop import Daemon
from reefcast.simulator.clock import FastClock
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort
from reefcast_shore.settings import WatchConfig, Webhook
from reefcast_shore.watch import watching

START_S = START * 3600.0


def healthy(minute):
    """Synthetic water in which every channel moves a little."""
    wave = math.sin(minute / 97)
    water = {"temperature": 20 + wave, "salinity": 25 + wave, "depth": 1.5 + wave / 5, "ph": 8 + wave / 20}
    return water | {"do_mgl": 8 + wave / 4, "turbidity": 5 + wave}


class PacedClock(FastClock):
    """Stands still until all that has happened has reached the phone, so that lateness is in simulated minutes."""

    settle = None
    actions = ()

    def advance(self, seconds):
        self.settle()
        began_s = self.true_s
        super().advance(seconds)
        for when_s, action in self.actions:
            if began_s < when_s <= self.true_s:
                action()


class Farm:
    """`water` gives the changes from healthy water at each minute since the start; None is a missing value."""

    def __init__(self, folder, broker, phone):
        self.folder = folder
        self.broker = broker
        self.phone = phone
        self.water = lambda minute: {}
        self.clock = self._new_clock(START_S, "first")
        self.uplink_works = True
        self.webhook_works = True
        self._daemon = self._subscriber = None
        self._shore = ExitStack()
        phone.now_s = lambda: self.clock.true_s
        self.configure()

    def _new_clock(self, start_s, boot):
        clock = PacedClock(start_s, boot)
        clock.settle = self.settle
        clock.actions = []
        return clock

    def configure(self, channels='"temperature", "salinity", "do_mgl"', top="", more="", port=None, state="state"):
        self.config_file = self.folder / "reefcast.toml"
        self.config_file.write_text(
            f'buoy = "north"\nstate = "{state}"\n{top}\n'
            f'[mqtt]\nhost = "127.0.0.1"\nport = {port or self.broker.port}\n'
            f'[[instrument]]\ndriver = "line"\nport = "sonde"\npoll = "?"\ntimeout_s = 5\n'
            f"channels = [{channels}]\n{more}"
        )
        self.config = load_config(self.config_file)
        self.uplink_works = port is None

    @property
    def minute(self):
        return round((self.clock.true_s - START_S) / 60)

    def _now_in_the_water(self):
        water = healthy(self.minute) | self.water(self.minute)
        if "do_percent" not in water and None not in (water["do_mgl"], water["temperature"], water["salinity"]):
            water["do_percent"] = 100 * water["do_mgl"] / oxygen_solubility_mgl(water["temperature"], water["salinity"])
        return {name: value for name, value in water.items() if value is not None}

    def sonde(self):
        return VirtualPort(self.folder / "sonde", VIRTUAL["line"](self.config.instrument[0], self._now_in_the_water))

    def run(self, hours):
        """One life of the daemon. It ends just before the sample that is due after `hours`."""
        end_s = self.clock.true_s + 3600 * hours
        self._daemon = Daemon(self.config, self.clock)
        self.clock.actions.append((end_s - 1, self._daemon.stop))
        with self.sonde():
            self._daemon.run()
        self._daemon = None
        self.clock.actions.pop()

    def at(self, minute, action):
        self.clock.actions.insert(0, (START_S + 60 * minute, action))

    def reboot(self, clock_error_s):
        self.clock = self._new_clock(self.clock.true_s, self.clock.boot + "+")
        self.clock.has_network_time = False
        self.clock.error_s = clock_error_s

    def start_watch(self, **settings):
        settings = {"port": 0, "webhook": Webhook(url=self.phone.url)} | settings
        config = WatchConfig(state=str(self.folder / "shore"), mqtt=self.broker.mqtt, **settings)
        self.address, self._subscriber = self._shore.enter_context(watching(config, lambda: self.clock.true_s))
        if self.broker.process.poll() is None:
            self._marker = self._shore.enter_context(Subscriber(self.broker.port, "nothing"))
            self.wait_for_shore()

    def restart_watch(self, **settings):
        self.stop_watch()
        self.start_watch(**settings)

    def stop_watch(self):
        self._shore.close()
        self._subscriber = None

    def wait_for_shore(self):
        """A bad message, which `watch` counts, shows that it has dealt with all before it."""
        fleet = self._subscriber.desk.fleet
        before = fleet.ignored
        eventually(lambda: self._subscriber.is_listening())
        for _ in range(20):  # one is lost if `watch` is between sessions
            self._marker.client.publish("reefcast/marker/status", "?", qos=1)
            with suppress(AssertionError):
                return eventually(lambda: fleet.ignored > before, 3, step_s=0.001)
        raise AssertionError("watch hears nothing")

    def settle(self):
        if self._daemon and self.uplink_works:
            store = self._daemon.store
            eventually(lambda: not store.waiting(1, self.refused_topics), step_s=0.001)
        if self._subscriber and self.broker.process.poll() is None:
            self.wait_for_shore()
            if self.webhook_works:
                eventually(lambda: not any(self._subscriber.desk.post.waiting().values()))

    refused_topics = ()

    def pass_minutes(self, minutes):
        self.clock.advance(60 * minutes)

    def let_shore_tick(self):
        """So that what has come due by now is sent, and what has not is seen not to be."""
        eventually(self._subscriber.has_caught_up)
        time.sleep(0.25)
        self.settle()

    def card(self):
        return next(row for row in get(self.address, "/api/fleet")["buoys"] if row["name"] == "north")

    def page(self):
        return get(self.address, "/api/buoy/north")

    def figure(self, channel="do_mgl"):
        return self.page()["buoy"]["figures"][channel]["text"]

    def kept(self, channel="do_mgl"):
        return kept(self.address, "north", channel)

    def forecast_models(self):
        return {row["model"] for row in get(self.address, "/api/buoy/north/forecasts.csv")}

    def told(self, words=""):
        """The minute and title of each notice about the water or the sensors; forecasts are left out."""
        return [
            (round((notice.at_s - START_S) / 60), notice.title.removeprefix("north: "))
            for notice in self.phone.titled(words)
            if "Forecast" not in notice.title
        ]

    def alarms(self):
        return [notice for notice in self.phone.notices if notice.priority == "urgent"]
