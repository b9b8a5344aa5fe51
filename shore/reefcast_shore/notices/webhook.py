"""Posting notices, ntfy-style: the text as the body, with Title and Priority headers."""

import base64
from pathlib import Path
from urllib.parse import urlsplit

from reefcast_shore.notices.notice import Notice
from reefcast_shore.notices.sender import NoticeError, ServiceError, refusal
from reefcast_shore.settings import Webhook
from reefcast_shore.web_request import NoAnswerError, UnreachableError, request

_MAX_BODY_BYTES = 4000  # ntfy turns a message of over 4,096 into an attachment
_MAX_TITLE_LENGTH = 200


def _header_text(title: str) -> str:
    """Plain ASCII where possible. Otherwise RFC 2047, which ntfy decodes."""
    text = " ".join(title[:_MAX_TITLE_LENGTH].replace("°", "").split())
    if text.isascii() and text.isprintable() and "=?" not in text:
        return text
    return f"=?UTF-8?B?{base64.b64encode(text.encode()).decode()}?="


def post(hook: Webhook, notice: Notice) -> None:
    where = f"the webhook at {urlsplit(hook.url).hostname}"
    headers = {"Title": _header_text(notice.title), "Priority": notice.priority}
    headers["Content-Type"] = "text/plain; charset=utf-8"
    body = notice.text.encode()[:_MAX_BODY_BYTES].decode(errors="ignore").encode()
    try:
        if hook.token_file:
            headers["Authorization"] = f"Bearer {''.join(Path(hook.token_file).read_text('utf-8-sig').split())}"
        answer = request("POST", hook.url, body, headers)
    except (UnreachableError, OSError, UnicodeError) as error:
        raise ServiceError(f"cannot post to {where} ({error}); check `url` and the network") from error
    except NoAnswerError as error:
        raise NoticeError(f"{where} gave no answer ({error}); check `url` and the network") from error
    if answer.status >= 300:
        wait_s = int(answer.retry_after[:6]) if answer.retry_after.isdecimal() else 0
        raise refusal(where, answer.status, "check `url` and `token_file`", wait_s)
