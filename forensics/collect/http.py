"""Reach a metrics server or a Loki by its URL. No credential leaves this module, except to that server."""

import gzip
import re
import ssl
import time
import zlib
from base64 import b64encode
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from forensics.collect.logins import login_for
from forensics.collect.running import RefusedError
from parsers.patterns import regex

# Takes a path with its query, such as `/api/v1/query?query=up`, and returns the answer's body or raises AskError.
# Several threads call it at once.
Ask = Callable[[str], bytes]

MOST_BYTES = 512 << 20
TIMEOUT_S = 60
_MIMIR_PREFIX = "/prometheus"
_ERROR = regex(r'"error"\s*:\s*"((?:[^"\\]|\\.)*)"')
# With these a server refuses one query, mostly as too large.
_OF_QUERY = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
    HTTPStatus.NOT_IMPLEMENTED,
)


class AskError(Exception):
    """A query failed. The text completes a sentence that starts with the server's name, and holds no credential."""

    def __init__(self, reason: str, *, is_of_query: bool = False) -> None:
        super().__init__(reason)
        self.is_of_query = is_of_query  # The server works, and might answer another or a smaller query.


class Named(NamedTuple):
    """A server, under a name that holds no credential."""

    name: str
    ask: Ask


class NoRedirects(HTTPRedirectHandler):
    """A redirect leads to a host that the user did not name, mostly to a login page."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Server:
    """Calling it asks the server. A ValueError from the constructor says what is wrong with the settings."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        tenant: str | None = None,
        ca_file: str | None = None,
        timeout_s: float = TIMEOUT_S,
        product: str = "Prometheus",
    ) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            _ = parts.port
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.path + parts.fragment:
            raise ValueError("the URL is not one such as http://localhost:9090")
        self.name = parts.netloc.rpartition("@")[2]
        # People copy the address of a page or of an endpoint.
        path, pages = re.subn(r"/(?:graph|query|vmui|(?:loki/)?api/v1)(?:/.*)?$", "", parts.path.rstrip("/"))
        self._base, self._parameters = f"{parts.scheme}://{self.name}{path}", "" if pages else parts.query
        self._prefixes: tuple[str, ...] = ("", _MIMIR_PREFIX) if product == "Prometheus" else ("",)
        self._timeout_s, self._product, self._option = timeout_s, product, f"--{product.lower()}"
        self._headers = {"Accept-Encoding": "gzip", "User-Agent": "kube-inquest"}
        password, token = unquote(parts.password or ""), (token or "").strip().removeprefix("Bearer ")
        login = b64encode(f"{unquote(parts.username)}:{password}".encode()).decode() if parts.username else ""
        self._secrets = [token, login, password, *(value for _, value in parse_qsl(parts.query))]
        if token or login:
            self._headers["Authorization"] = f"Bearer {token}" if token else f"Basic {login}"
        self._login = login_for(parts.hostname) if parts.scheme == "https" and not (token or login) else None
        if tenant:
            self._headers |= {"X-Scope-OrgID": tenant, "THANOS-TENANT": tenant}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise ValueError("the token or the tenant holds a character that no header may")
        if not re.fullmatch(r"[!-~]+", self._base + self._parameters):
            raise ValueError("the URL holds a space or another character that must be percent-encoded")
        try:
            context = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
        except OSError:
            raise ValueError(f"{ca_file} holds no certificate in PEM format") from None
        self._opener = build_opener(NoRedirects, HTTPSHandler(context=context))

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "…")
        return " ".join(text.split())[:200]

    def _body(self, response: HTTPResponse | HTTPError) -> bytes:
        is_packed = response.headers.get("Content-Encoding") == "gzip"
        file = gzip.GzipFile(fileobj=response) if is_packed else response
        deadline, body = time.monotonic() + self._timeout_s, bytearray()
        while block := file.read1(1 << 20):
            body += block
            if time.monotonic() > deadline:
                raise TimeoutError
            if len(body) > MOST_BYTES:
                raise AskError(f"sent over {MOST_BYTES >> 20} MiB in one answer", is_of_query=True)
        return bytes(body)

    def _refusal(self, error: HTTPError) -> AskError:
        status = error.code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return AskError(f"refused access (HTTP {status}); check {self._option}-token and {self._option}-tenant")
        if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            return AskError(f"answered with a redirect (HTTP {status}), which is not followed; give the API's own URL")
        if status == HTTPStatus.NOT_FOUND:
            return AskError(f"has no {self._product} API at this path (HTTP 404)")
        said = _ERROR.search(self._body(error).decode(errors="replace"))
        reason = f"HTTP {status}: {self._without_secrets(said[1])}" if said else f"HTTP {status}"
        return AskError(f"refused a query ({reason})", is_of_query=status in _OF_QUERY)

    def _get(self, path: str, prefixes: tuple[str, ...]) -> bytes:
        url = "&".join(filter(None, (self._base + prefixes[0] + path, self._parameters)))
        try:
            proof = self._login(url) if self._login else {}
        except RefusedError as error:
            raise AskError(f"needs a login ({error})") from None
        self._secrets += (value.removeprefix("Bearer ") for value in proof.values() if value.startswith("Bearer "))
        request = Request(url, headers=self._headers | proof)  # noqa: S310 - the scheme was checked.
        try:
            with self._opener.open(request, timeout=self._timeout_s) as response:
                self._prefixes = prefixes[:1]
                return self._body(response)
        except HTTPError as error:
            with error:
                if error.code != HTTPStatus.NOT_FOUND or len(prefixes) == 1:
                    raise self._refusal(error) from None
        return self._get(path, prefixes[1:])

    def __call__(self, path: str) -> bytes:
        try:
            return self._get(path, self._prefixes)
        except (OSError, HTTPException, EOFError, zlib.error) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise AskError(f"did not answer within {self._timeout_s:g} s") from None
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise AskError(
                    f"has a certificate that is not trusted ({cause.verify_message}); name its CA with"
                    f" {self._option}-ca"
                ) from None
            said = getattr(cause, "strerror", None) or type(cause).__name__
            raise AskError(f"could not be reached ({self._without_secrets(said)})") from None
