"""Cut a message down to the words that a wording reads in it. What is left holds no free text."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from parsers.patterns import regex
from parsers.values.mentions import PLAINLY, mention_in
from parsers.wordings.events import REFUSED_IMAGE, notice_wording
from parsers.wordings.wording import Wording, known_pairs, unescape

GAP = "…"

_WILDCARD = regex(r"(?<![\\>])\.(?:\{\d+,\d+\}|\*)\??")


def escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _quoted_notice(found: re.Match[str]) -> str:
    known_words = strip_notice(found.groupdict().get("reason"), unescape(found["notice"]))
    return escape(known_words) if "\\" in found["notice"] else known_words


def _refused_images(found: re.Match[str]) -> str:
    return "".join(f" {match[0]}" for match in REFUSED_IMAGE.finditer(found["errors"]))


def _runtime_config(found: re.Match[str]) -> str:
    drivers = re.findall(r"Options:map\[[^\]]*(SystemdCgroup:\w+)", found["config"])
    sandboxes = re.findall(r"SandboxImage:[\w./:@-]+", found["config"])
    return " ".join([*(f"Options:map[{driver}]" for driver in drivers[:1]), *sandboxes])


# The captures that take free text, and what is read in each. Every other capture is a field of a record.
_FREE_TEXT: dict[str, Callable[[re.Match[str]], str]] = {
    "notice": _quoted_notice,
    "errors": _refused_images,
    "config": _runtime_config,
}


@cache
def _with_named_gaps(pattern: str) -> re.Pattern[str]:
    return re.compile(_WILDCARD.sub(lambda found: f"(?P<gap{found.start()}>{found[0]})", pattern))


def _pieces(found: re.Match[str]) -> Iterator[str]:
    """Yield a match with its wildcards emptied and its free text cut down."""
    at = found.start()
    for name in sorted(found.re.groupindex, key=found.start):
        is_gap = name.startswith("gap") and found.end(name) <= found.end()
        if found[name] and (is_gap or name in _FREE_TEXT):
            yield found.string[at : found.start(name)]
            yield GAP if is_gap else _FREE_TEXT[name](found)
            at = found.end(name)
    yield found.string[at : found.end()]


def _known_words(wording: Wording, text: str) -> str | None:
    if not (found := _with_named_gaps(wording.pattern).search(text)):
        return None
    kept = "".join(_pieces(found))
    if text[: found.start()].endswith('"'):
        kept = f'"{kept}'
    if wording.keyed:
        kept += '"' if kept.count('"') % 2 or text.startswith('"', found.end()) else ""
        kept += "".join(pair[0] for pair in known_pairs(text, found.end()))
    elif text.startswith('"', found.end()):
        kept += '"'
    needle = wording.needle.lstrip("] ")
    return kept if needle in kept or needle not in text else f"{wording.needle}{GAP} {kept}"


def strip_mention(text: str) -> str:
    """Return fixed words for an incident that a text speaks of in no known wording, so that it is still counted."""
    return PLAINLY[mention[0]] if (mention := mention_in(text)) else ""


def strip_line(wordings: Iterable[Wording], text: str) -> str:
    """Return what the first wording that fits reads in a log line's message, or else nothing."""
    return next(filter(None, (_known_words(wording, text) for wording in wordings)), "")


def strip_notice(reason: str | None, message: str) -> str:
    """Return what is read in an event's or a status's message.

    >>> strip_notice("Unhealthy", "Liveness probe failed: cannot reach postgres://app:hunter2@db")
    'Liveness probe failed'
    """
    wording, text = notice_wording(reason, message)
    return (wording and _known_words(wording, text)) or strip_mention(message)
