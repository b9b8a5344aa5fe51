"""Repeating a measured alarm, and then passing it to a second person, until it is acknowledged or ends."""

from collections.abc import Collection, Iterable
from functools import partial

from reefcast.core.alert import Alert
from reefcast.core.times import duration
from reefcast_shore.buoy import Buoy, is_measured_alarm, key_of
from reefcast_shore.notices import words
from reefcast_shore.notices.announcer import with_reading
from reefcast_shore.notices.notice import News
from reefcast_shore.notices.post import Post
from reefcast_shore.notices.told import Acknowledgement, Chase, Told
from reefcast_shore.notices.words import Context
from reefcast_shore.settings import Person, Recipient

# In a recipient's `repeat_after_minutes`: before each repeat, and lastly before the second person is told.
_WAITS = (1, 2, 4, 4)
_REPEATS = len(_WAITS) - 1


def _wait_s(person: Recipient, repeats: int) -> float:
    return 60 * (person.repeat_after_minutes or 0) * _WAITS[repeats]


def _repeat_subject(buoy: str, chase: Chase) -> str:
    """By which a repeat is found that still waits for a dead service."""
    return f"{buoy}/repeat/{chase.person.encode().hex()}/{chase.began_s}"


def chased_for(person: Person, told: Told) -> set[str]:
    """The names of the alarms."""
    return {name for chase in told.chases if chase.person == person.name for name in chase.names}


def _not_chasing(person: Recipient, names: Iterable[str], told: Told) -> list[str]:
    """Nobody is chased twice for one alarm, so two people can stand in for each other."""
    known = chased_for(person, told)
    return [name for name in names if name not in known]


def begin_chase(person: Recipient, alarm_names: Iterable[str], told: Told, now_s: float) -> None:
    """If the person asks for repeats."""
    if person.repeat_after_minutes and (names := _not_chasing(person, alarm_names, told)):
        told.chases.append(Chase(person.name, names, now_s, now_s + _wait_s(person, 0)))


class Chaser:
    def __init__(self, post: Post, can_acknowledge: bool) -> None:
        self._post = post
        self._advice = " Acknowledge it on the page to stop the repeats." if can_acknowledge else ""

    def tell(self, news: News, told: Told, now_s: float) -> None:
        """Those to whom an alarm was passed hear what becomes of it."""
        involved = {chase.person for chase in told.chases if set(chase.names) & {*news.closes, *news.raises}}
        standing = {alert.name for alert in told.standing.values()}
        self._forget(str(news.buoy), told, (set(news.closes) - standing) | set(news.raises))
        self._post.tell(news, also=involved)
        for person in self._post.recipients.values():
            if "alarm" in person.severities and news.is_for(person):
                begin_chase(person, news.raises, told, now_s)

    def _forget(self, buoy: str, told: Told, names: Collection[str]) -> None:
        for chase in told.chases:
            chase.names = [name for name in chase.names if name not in names]
            if not chase.names:
                self._post.cancel(_repeat_subject(buoy, chase))
        told.chases = [chase for chase in told.chases if chase.names]
        told.acknowledged = {name: each for name, each in told.acknowledged.items() if name not in names}

    def acknowledge(self, buoy: Buoy, told: Told, keys: Collection[str], by: str, now_s: float) -> list[Alert]:
        """Only the raisings that the person saw. Returns those that nobody had acknowledged yet."""
        alarms = [alert for alert in _unanswered(buoy, told) if key_of(alert) in keys]
        if alarms:
            names = [alert.name for alert in alarms]
            told.acknowledged = told.acknowledged | dict.fromkeys(names, Acknowledgement(by, now_s))
            in_words = partial(words.acknowledged, Context.of(buoy, now_s), alarms, by)
            self.tell(News(["alarm"], in_words, buoy.name, closes=names), told, now_s)
        for chase in told.chases:
            if set(chase.names) <= told.acknowledged.keys():
                self._post.cancel(_repeat_subject(buoy.name, chase))
        return alarms

    def take_due_steps(self, buoy: Buoy, told: Told, now_s: float) -> bool:
        """Returns whether any was due. After a pause of `watch`, only the next step is, and not all it missed."""
        someone_is_there = bool(buoy.health and buoy.health.in_service) and not buoy.silent(now_s)
        due = [chase for chase in told.chases if self._is_due(chase, now_s) and not someone_is_there]
        for chase in due:
            chase.due_s = None
            person = self._post.recipients.get(chase.person)
            alarms = [alert for alert in _unanswered(buoy, told) if alert.name in chase.names]
            if alarms and person and person.repeat_after_minutes:
                context = Context.of(buoy, now_s)
                alarms = [with_reading(buoy, alert, context) for alert in alarms]
                if chase.repeats < _REPEATS:
                    self._repeat(context, chase, person, alarms)
                elif person.escalate_to:
                    self._escalate(context, told, chase, self._post.recipients[person.escalate_to], alarms)
        return bool(due)

    def _is_due(self, chase: Chase, now_s: float) -> bool:
        if chase.due_s is None:
            return False
        person = self._post.recipients.get(chase.person)
        clock_went_back = person is None or chase.due_s > now_s + 2 * _wait_s(person, chase.repeats)
        return now_s >= chase.due_s or clock_went_back

    def _repeat(self, context: Context, chase: Chase, person: Recipient, alarms: list[Alert]) -> None:
        chase.repeats += 1
        chase.due_s = context.now_s + _wait_s(person, chase.repeats)
        reason = f"Repeat {chase.repeats} of {_REPEATS}.{self._advice}"
        notice = words.raised(context, alarms, person.style, "Still: ", reason)
        subject = _repeat_subject(context.buoy, chase)
        self._post.cancel(subject)
        self._post.send(person, notice._replace(subjects=(subject,)), context.buoy)

    def _escalate(self, context: Context, told: Told, chase: Chase, second: Recipient, alarms: list[Alert]) -> None:
        now_s = context.now_s
        reason = f"{chase.person} has not acknowledged this in {duration(now_s - chase.began_s)}.{self._advice}"
        self._post.send(second, words.raised(context, alarms, second.style, "Unanswered: ", reason), context.buoy)
        for alert in alarms:
            told.audience.setdefault(key_of(alert), []).extend(route.key for route in self._post.routes_to(second))
        if names := _not_chasing(second, [alert.name for alert in alarms], told):
            due_s = now_s + _wait_s(second, 0) if second.repeat_after_minutes else None
            told.chases.append(Chase(second.name, names, now_s, due_s))


def _unanswered(buoy: Buoy, told: Told) -> list[Alert]:
    return [alert for alert in buoy.alerts() if is_measured_alarm(alert) and alert.name not in told.acknowledged]
