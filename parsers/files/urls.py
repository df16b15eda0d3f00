"""Paths that are fsspec URLs, such as `s3://bucket/prefix`. This needs the fleet extra."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any, Self
from urllib.parse import quote, unquote

from parsers.files.limits import UnreadableError
from parsers.patterns import regex

FLEET_EXTRA = "the fleet extra, which is not installed; install kube-inquest[fleet]"
_WEB = ("http://", "https://")
_SENT_AS_WRITTEN = "%/:?#[]@!$&'()*+,;="
# An AWS secret may hold a slash. A name without a password is a token on the web, but a container in abfs://.
_LOGIN = regex(r"(?<=://)[^/@:\[]*:(?!:|\d+/)[^@]*@(?:[^/]*@)?|(?:(?<=http://)|(?<=https://))[^/?]*@")
_QUERY = regex(r"\?[^/=\s]*=.*")  # Any other question mark is a wildcard, except on the web.


class Url(str):
    """A URL as reports cite it, without its login or signature. `whole` is what is opened.

    >>> Url("sftp://ops:hunter2@node-1:22/var/log/syslog")
    'sftp://node-1:22/var/log/syslog'
    >>> Url("s3://logs/node-?/day=14/a@b.log")
    's3://logs/node-?/day=14/a@b.log'
    """

    whole: str

    def __new__(cls, url: str) -> Self:
        whole = getattr(url, "whole", url)
        shown = _LOGIN.sub("", whole)
        if query := re.search(r"\?.+", shown) if shown.startswith(_WEB) else _QUERY.search(shown):
            # A digest keeps apart the files that differ only in their query.
            shown = f"{shown[: query.start()]}?{hashlib.sha256(ascii(query[0]).encode()).hexdigest()[:8]}"
        self = super().__new__(cls, shown)
        self.whole = whole
        return self


def _reason(error: Exception, url: Url) -> str:
    """Return an error as one line. Libraries quote the URL, each with its own escapes."""
    if isinstance(error, FileNotFoundError):
        return "No such file or directory"
    if status := getattr(error, "status", None):
        return f"HTTP status {status}"
    text = str(error).replace(url.whole, url).strip().partition("\n")[0]
    if url != url.whole:
        text = re.sub(r"\?\S*=\S*", "", _LOGIN.sub("", text))
        for login in _LOGIN.findall(url.whole):
            for secret in filter(None, re.split("[:@/]", login)):
                text = re.sub(rf"(?<!\w)(?:{re.escape(secret)}|{re.escape(unquote(secret))})(?!\w)", "***", text)
    return text or type(error).__name__


def _filesystem(url: Url) -> tuple[Any, str]:
    address = url.whole
    options: dict[str, Any] = {}
    if url.startswith(("s3://", "s3a://")) and (login := _LOGIN.search(address)):  # s3fs would take it for a bucket.
        key, _, secret = login[0].removesuffix("@").partition(":")
        address, options = address.replace(login[0], "", 1), {"key": unquote(key), "secret": unquote(secret)}
    try:
        import fsspec

        if url.startswith(_WEB):
            from aiohttp import ClientTimeout

            # By default aiohttp ends any download after five minutes, however well it is going.
            session = {"timeout": ClientTimeout(sock_connect=30, sock_read=300), "trust_env": True}
            # A signature covers the URL's escapes as they are written, so only what cannot be sent is escaped.
            options = {"encoded": True, "client_kwargs": {**session, "requote_redirect_url": False}}
            origin, path = re.findall(r"(?s)(\w+://[^/?]*)(.*)", address)[0]
            address = origin + quote(path, safe=_SENT_AS_WRITTEN)
        filesystem, path = fsspec.core.url_to_fs(address, **options)
    except ImportError as error:
        is_ours = error.name == "fsspec" or url.startswith(("s3://", "s3a://", *_WEB))
        needed = FLEET_EXTRA if is_ours else f"a package that is not installed: {_reason(error, url)}"
        raise UnreadableError(f"{url} needs {needed}.") from None
    except ValueError as error:
        raise UnreadableError(f"{url} cannot be read: {_reason(error, url)}") from None
    # A worker outlives a run, and would otherwise remember the sizes of objects that have since changed.
    filesystem.invalidate_cache()
    return filesystem, path


def _listing(filesystem: Any, path: str) -> dict[str, Any]:
    if not re.search(r"[*?\[]", path):
        return dict(filesystem.find(path, detail=True))
    found: dict[str, Any] = {}
    matches = filesystem.glob(path, detail=True)
    for name, about in matches.items():
        found |= filesystem.find(name, detail=True) if about["type"] == "directory" else {name: about}
    return found or dict(filesystem.find(path, detail=True))  # A key may itself hold a bracket.


def remote_files(given: str) -> list[tuple[str, int | None]]:
    """Return each file that a URL names, holds or matches, with its size.

    One that cannot be listed is left for its reader to report.
    """
    url = Url(given)
    try:
        filesystem, path = _filesystem(url)
        # Listing a web page would follow its links.
        found = {} if url.startswith(_WEB) or _QUERY.search(url.whole) else _listing(filesystem, path)
    except UnreadableError:
        raise
    except Exception:  # noqa: BLE001 - each filesystem raises its own classes.
        return [(url, None)]
    # Listings give bare paths. What stands before and after the path in the URL is put back.
    first, chain, rest = url.whole.partition("::") if re.search(r"::\w+://", url.whole) else (url.whole, "", "")
    front, is_there, _ = first.rpartition(path.rstrip("/") or "/")
    front = front if is_there and "://" in front else first.partition("://")[0] + "://"
    files: list[tuple[str, int | None]] = [
        (url if name == path else Url(front + name + chain + rest), about.get("size"))
        for name, about in found.items()
        if about["type"] == "file" and not name.endswith("/")  # Consoles mark a folder with an empty object.
    ]
    return files or [(url, None)]


@contextmanager
def _failing_plainly(url: Url) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - each filesystem raises its own classes.
        raise OSError(_reason(error, url)) from None


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: Url) -> None:
        self._url = url
        with _failing_plainly(url):
            self._filesystem, path = _filesystem(url)  # Some close their files once nothing refers to them.
            # One plain GET serves any web server. Without a size, fsspec would first ask for it.
            options = {"block_size": 0, "size": -1} if url.startswith(_WEB) else {}
            self._file = self._filesystem.open(path, "rb", **options)
            self._ahead = self._file.read(1)  # Some filesystems only now find out that they cannot.

    def read(self, size: int = -1) -> bytes:
        data, self._ahead = self._ahead, b""
        with _failing_plainly(self._url):
            return bytes(data or self._file.read(size))

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def open_remote(url: str) -> closing[IO[bytes]]:
    return closing(_RemoteFile(Url(url)))  # type: ignore[arg-type]
