"""Paths that are fsspec URLs, such as `s3://bucket/prefix`. This needs the fleet extra."""

from contextlib import AbstractContextManager
from typing import IO, Any

from parsers.limits import UnreadableError

FLEET_EXTRA = "the fleet extra, which is not installed; install kube-inquest[fleet]"


def _filesystem(url: str) -> tuple[Any, str]:
    try:
        import fsspec

        filesystem, path = fsspec.core.url_to_fs(url)
    except ImportError as error:
        is_ours = (error.name or "s3fs") in ("fsspec", "s3fs") and (error.name or url.startswith("s3"))
        raise UnreadableError(
            f"{url} needs {FLEET_EXTRA if is_ours else f'a package that is not installed: {error}'}"
        ) from None
    except ValueError as error:
        raise UnreadableError(f"{url} cannot be read: {error}") from None
    return filesystem, path


def remote_files(url: str) -> list[tuple[str, int | None]]:
    """Return each file at or under a URL with its size. One that cannot be listed is left for its reader to report."""
    filesystem, path = _filesystem(url)
    try:
        found = filesystem.find(path, detail=True)
    except Exception:  # noqa: BLE001 - each filesystem raises its own classes.
        found = {}
    top = url.rstrip("/")
    return [(top + name.removeprefix(path.rstrip("/")), about.get("size")) for name, about in found.items()] or [
        (url, None)
    ]


def open_remote(url: str) -> AbstractContextManager[IO[bytes]]:
    try:
        filesystem, path = _filesystem(url)
        opened: AbstractContextManager[IO[bytes]] = filesystem.open(path, "rb")
    except FileNotFoundError:
        raise OSError("No such file or directory") from None
    except Exception as error:  # noqa: BLE001
        raise OSError(str(error)) from None
    return opened
