"""Sending a notice to one Apprise URL. The URL is a secret, so no error or log line repeats any of it."""

import logging
import re

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins.ntfy import NotifyNtfy, NtfyPriority

from reefcast.errors import UserError
from reefcast_shore.notices.notice import Notice
from reefcast_shore.notices.sender import NoticeError, refusal
from reefcast_shore.web_request import TIMEOUT_S

_TYPES = {"urgent": NotifyType.FAILURE, "high": NotifyType.WARNING, "default": NotifyType.INFO, "low": NotifyType.INFO}
# Apprise does not pass a notice's type on to ntfy, where the priority decides how the phone rings.
_NTFY_PRIORITIES = {
    "urgent": NtfyPriority.MAX,
    "high": NtfyPriority.HIGH,
    "default": NtfyPriority.NORMAL,
    "low": NtfyPriority.LOW,
}
_STATUS_IN_LOG = re.compile(r"error=([1-5]\d\d)")


class AppriseService:
    def __init__(self, person: str, number: int, url: str) -> None:
        for talkative in ("apprise", "urllib3"):  # their warnings name topics and paths
            logging.getLogger(talkative).propagate = False
        # With no time limit of its own, Apprise sends in this thread, and not in a pool that a dead service could fill.
        asset = AppriseAsset(app_id="reefcast", app_desc="reefcast", service_timeout=0, async_mode=False)
        asset.image_url_mask = asset.image_url_logo = ""  # its logo, which a phone would fetch from the internet
        service = Apprise.instantiate(url.strip(), asset=asset)
        if service is None:
            raise UserError(
                f"URL {number} of the recipient {person!r} is not one that Apprise can use. Write it in Apprise's form "
                "for that service, such as ntfys://ntfy.sh/YOUR-TOPIC; docs/phone-alerts.md has more"
            )
        service.socket_read_timeout = max(service.socket_read_timeout, TIMEOUT_S)
        self._service = service
        self._apprise = Apprise(service, asset=asset)
        self._sets_priority = "priority=" not in url
        self.label = f"{service.service_name} for {person} (URL {number})"

    def __call__(self, notice: Notice) -> None:
        if isinstance(self._service, NotifyNtfy) and self._sets_priority:
            self._service.priority = _NTFY_PRIORITIES[notice.priority]
        title = " ".join(notice.title.split())
        with self._apprise.notify(notice.text, title, _TYPES[notice.priority], NotifyFormat.TEXT) as result:
            if result:
                return
            status = _STATUS_IN_LOG.search(" ".join(entry.message for entry in result.logs()))
        if status:
            raise refusal(self.label, int(status[1]), "check that URL and its token")
        raise NoticeError(
            f"{self.label} could not be reached, or refused; check that URL and the network. "
            "A scheme that ends in s, such as ntfys, needs a server with TLS"
        )
