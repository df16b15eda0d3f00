"""Post a message, in the form that Slack's and Mattermost's incoming webhooks take."""

from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, build_opener

import msgspec

from forensics.collect.http import NoRedirects

_TIMEOUT_S = 10


def post(url: str, text: str) -> str | None:
    """Return why it failed. The URL is a credential, so no reason holds it."""
    request = Request(url, msgspec.json.encode({"text": text}), {"Content-Type": "application/json"})  # noqa: S310
    try:
        build_opener(NoRedirects).open(request, timeout=_TIMEOUT_S).close()
    except HTTPError as error:
        with error:
            return f"HTTP {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        return getattr(cause, "strerror", None) or type(cause).__name__
    return None
