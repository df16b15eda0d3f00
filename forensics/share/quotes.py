"""Spell a quoted line again: its row's own values replaced, known words kept, and the rest dropped."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct
from msgspec.structs import astuple

from forensics.share.policy import Policy, policies
from forensics.share.pseudonyms import Pseudonyms
from forensics.share.vocabulary import is_known
from parsers.patterns import regex
from parsers.records.common import Channel, Message
from parsers.records.objects import Constraint, Node, Pod, Setting, Usage, Volume
from parsers.records.revisions import Revision
from parsers.records.samples import Series
from parsers.records.texts import Holds
from parsers.values.quantities import quantity
from parsers.wordings.wording import UID

Row = Message | Pod | Node | Setting | Usage | Revision | Constraint | Volume | Series

DROPPED = "…"
NUMBER = regex(r"\d+(?:\.\d+)?(?:[KMGT]i|[kK]B|[kMG%]|(?:[dhms]\d*)+)?")

_TOKEN = regex(r"([^\W_]+(?:[.-][^\W_]+)*|[^\x20-\x7e…])")
_ID = regex(rf"{UID}|[0-9a-f]{{64}}")
_DROPPED_RUN = regex(rf"{DROPPED}(?:[\s./:_-]*{DROPPED})+")
_QUOTED_WHOLE = frozenset({
    Holds.CGROUP, Holds.IMAGE, Holds.PROCESS, Holds.ACTOR, Holds.VERSION, Holds.POD, Holds.NAMESPACE, Holds.CONTAINER,
    Holds.VOLUME, Policy.RECORDS,
})  # fmt: skip


@cache
def _quoted_whole(record: type[Struct]) -> list[str]:
    return [name for name, policy, _ in policies(record) if policy in _QUOTED_WHOLE]


def _own_values(before: Struct, after: Struct) -> Iterator[tuple[str, str]]:
    """Yield a row's names with their stand-ins. Of two that are spelt alike, the later is likelier to be quoted."""
    for name in _quoted_whole(type(before)):
        if isinstance(value := getattr(before, name), tuple):
            for part, safe in zip(value, getattr(after, name), strict=True):
                yield from _own_values(part, safe)
        elif value:
            yield value, getattr(after, name) or DROPPED


def _is_its_figure(row: Message, word: str) -> bool:
    """Tell a message's own figures from numbers in free text, which may be ports or account ids."""
    if row.channel is Channel.KERNEL or word.endswith(("i", "kB")):
        return True
    return quantity(word) in {0, *(value for value in astuple(row) if type(value) is int)}


def _split(text: str, values: list[str]) -> list[str]:
    """Split at each whole occurrence of a value, the earlier values first. They stand at the odd places.

    >>> _split("a/web webs web", ["a/web", "web"])
    ['', 'a/web', ' webs ', 'web', '']
    """
    if not values:
        return [text]
    value, parts, start = values[0], [], 0
    at = text.find(value)
    while at >= 0:
        end = at + len(value)
        if text[max(at - 1, 0) : at].isalnum() or text[end : end + 1].isalnum():
            end = at + 1
        else:
            parts += [*_split(text[start:at], values[1:]), value]
            start = end
        at = text.find(value, end)
    return [*parts, *_split(text[start:], values[1:])]


class Quoter:
    def __init__(self, names: Pseudonyms) -> None:
        self._names, self._word = names, cache(self._spell)

    def _spell(self, word: str) -> str | None:
        """Return None for a number, which only its row can vouch for."""
        names = self._names
        # A stand-in in the place of one of Kubernetes' own words would tell the name behind it.
        if word in names.words and not word.isdigit() and not (word.isalpha() and is_known(word)):
            return names.words[word]
        if _ID.fullmatch(word):
            return names.id(word)
        if names.is_redacted(word):
            return DROPPED
        if NUMBER.fullmatch(word):
            return None
        return word if is_known(word) and not word[0].isdigit() else DROPPED

    def _words(self, text: str, row: Message) -> str:
        parts = _TOKEN.split(text)
        parts[1::2] = words = [
            self._word(part) or (part if _is_its_figure(row, part) else DROPPED) for part in parts[1::2]
        ]
        self._names.dropped["words"] += words.count(DROPPED)
        return "".join(parts)

    def _message(self, before: Message, after: Message) -> str:
        own = dict(_own_values(before, after))
        parts = _split(before.origin.text, sorted(own, key=len, reverse=True))
        text = "".join([own[part] if at % 2 else self._words(part, before) for at, part in enumerate(parts)])
        return _DROPPED_RUN.sub(DROPPED, text)

    def line(self, before: Row, after: Row) -> tuple[str, str]:
        """Return a row's quote, and what stands before it in the excerpt. Only a message's uses the real one."""
        match after:
            case Message() if isinstance(before, Message):
                stamp = after.stamp or after.inner
                uptime = f"[{after.uptime_us / 1e6:.6f}] " if after.uptime_us is not None else ""
                return self._message(before, after), f"{f'{stamp.text} ' if stamp else ''}{uptime}{after.channel}: "
            case Pod():
                return f"Pod {after.pod or '(unnamed)'}", ""
            case Node():
                return f"Node {after.node or '(unnamed)'}", ""
            case Setting():
                return f"{after.key}: {after.value}", ""
            case Usage():
                used = after.used_count if after.used_bytes is None else after.used_bytes
                return f"{after.path or after.pod or 'node'} {after.what}: {used} used", ""
            case Revision():
                return after.name if after.number is None else f"{after.name}, revision {after.number}", ""
            case Volume():
                return f"Claim {after.claim or '(unbound)'}", ""
            case Constraint():
                return f"{after.name}: {after.resource} of {after.scope}", ""
            case Series():
                about = " ".join(filter(None, (after.node, after.pod, after.container, after.unit, after.legend)))
                return f"{after.metric} {about}".rstrip(), ""
        raise AssertionError(after)
