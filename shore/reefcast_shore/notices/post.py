"""Everyone who is told, each with an outbox and a thread for every service, so that none waits for another."""

import hashlib
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from reefcast_shore.notices import webhook
from reefcast_shore.notices.notice import FleetNews, News, Notice
from reefcast_shore.notices.outbox import Outbox
from reefcast_shore.notices.sender import Send, Sender
from reefcast_shore.settings import Person, Recipient, WatchConfig

log = logging.getLogger(__name__)
WEBHOOK = Person(name="the webhook")  # it hears everything, once
Waiting = Mapping[str, Mapping[int, Notice]]  # by outbox, and then by number
_DIGITS = 8  # enough to tell URLs apart, and too few to recover a secret from
_DAYTIME_HOURS = range(8, 20)


class Route(NamedTuple):
    """One way to reach one person."""

    person: Person
    key: str  # of its outbox: the person's name, and a digest of the URL
    outbox: Outbox
    sender: Sender


class Handover(NamedTuple):
    """Of what waited for a URL, to the one that replaced it."""

    old_key: str
    new_key: str
    raisings: set[str]  # their subjects


def services_of(recipient: Recipient) -> list[Send]:
    from reefcast_shore.notices.services import AppriseService  # 30 MB, which a shore without recipients is spared

    return [AppriseService(recipient.name, number, url) for number, url in enumerate(recipient.urls, 1)]


class Post:
    def __init__(self, config: WatchConfig, now_s: Callable[[], float], stopping: threading.Event) -> None:
        self._page_url = config.page_url
        self._now_s = now_s
        self.routes: list[Route] = []
        self.recipients = {recipient.name: recipient for recipient in config.recipient}
        self.people: list[Person] = [*config.recipient]
        services: list[tuple[Person, str, Send]] = [
            (recipient, url, send)
            for recipient in config.recipient
            for url, send in dict(zip(recipient.urls, services_of(recipient))).items()
        ]
        if config.webhook:
            self.people.append(WEBHOOK)
            services.append((WEBHOOK, config.webhook.url, partial(webhook.post, config.webhook)))
        for person, url, send in services:
            key = f"{person.name}/{hashlib.sha256(url.encode()).hexdigest()[:_DIGITS]}"
            outbox = Outbox()
            sender = Sender(person.name, send, outbox, partial(self._is_night, person), stopping)
            self.routes.append(Route(person, key, outbox, sender))

    def _is_night(self, person: Person) -> bool:
        """A reminder reaches the webhook at any hour, since its priority tells it to make no sound."""
        return person is not WEBHOOK and person.style.local(self._now_s()).hour not in _DAYTIME_HOURS

    def restore(self, saved: Waiting) -> list[Handover]:
        """What waited for a URL that has gone passes to that person's new one, which has not had it."""
        outboxes = {route.key: route.outbox for route in self.routes}
        new = [key for key in outboxes if key not in saved]
        handovers = []
        for key, notices in saved.items():
            heirs = [each for each in new if each.rpartition("/")[0] == key.rpartition("/")[0]]
            if key in outboxes:
                outboxes[key].restore(notices)
            elif notices and heirs:
                new.remove(heirs[0])
                outboxes[heirs[0]].restore(notices)
                raisings = (notice for notice in notices.values() if notice.priority != "default")
                handovers.append(Handover(key, heirs[0], {subject for each in raisings for subject in each.subjects}))
            elif notices:
                log.warning("%d notices waited for a service that has left the configuration", len(notices))
        return handovers

    def start(self) -> None:
        for route in self.routes:
            route.sender.start()

    def join(self) -> None:
        """A notice that is on its way gets a moment to arrive, so that it is not sent again."""
        for route in self.routes:
            route.sender.join(max(1 / len(self.routes), 0.2))

    def tell(self, news: News, also: Collection[str] = ()) -> None:
        """`also` names people who are told even if it is not their buoy or their severity."""
        for person in self.people:
            if news.is_for(person) or person.name in also:
                self.send(person, news.words(person.style), news.buoy)

    def tell_of_fleet(self, all_news: Iterable[FleetNews]) -> None:
        for news in all_news:
            for person in self.people:
                own = [buoy for buoy in news.buoys if person.looks_after(buoy)]
                if own and news.severity in person.severities:
                    self.send(person, news.words(own, person.style), own[0] if len(own) == 1 else None)

    def routes_to(self, person: Person) -> list[Route]:
        return [route for route in self.routes if route.person is person]

    def send(self, person: Person, notice: Notice, buoy: str | None) -> None:
        for route in self.routes_to(person):
            self.send_by(route, notice, buoy)

    def send_by(self, route: Route, notice: Notice, buoy: str | None) -> None:
        if self._page_url and route.person is not WEBHOOK:
            link = self._page_url.rstrip("/") + (f"/#{buoy}" if buoy else "/")
            notice = notice._replace(text=f"{notice.text}\n{link}")
        route.outbox.add(notice)

    def cancel(self, subject: str) -> None:
        for route in self.routes:
            route.outbox.cancel(subject)

    @property
    def changes(self) -> int:
        return sum(route.outbox.changes for route in self.routes)

    def waiting(self) -> Waiting:
        return {route.key: route.outbox.snapshot() for route in self.routes}

    def errors(self) -> list[str]:
        return [error for route in self.routes if (error := route.sender.error)]

    def unreachable(self) -> list[str]:
        """The people none of whose services works."""
        reached = {route.person.name for route in self.routes if route.sender.is_alive() and not route.sender.error}
        return [person.name for person in self.people if person.name not in reached]

    def wakes_someone_for(self, buoy: str) -> bool:
        return any("alarm" in person.severities and person.looks_after(buoy) for person in self.people)
