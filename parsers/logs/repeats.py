"""Tell, without parsing it, that a line can add nothing to an earlier one. No line whose time matters is a repeat."""

from collections.abc import Iterator

from parsers.logs.scan import NEEDLES, RECORDING, Hit
from parsers.records.common import Message

_REMEMBERED = 50_000
_ENVELOPES = 64
_ENVELOPE_BYTES = 300
_NEXT_FIELD = b'","'
_IDENTIFIER_BYTES = 32
_RECORDING = RECORDING.encode()
_CONDITION_BYTES = 350  # From the start of its message, past the longest name of a node.
_WITHOUT_NUMBERS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_IS_ONLY_A_SIGN = [needle.is_document_sign and not needle.wordings and not needle.is_watched for needle in NEEDLES]
_IS_A_CONDITION = [needle.is_a_condition for needle in NEEDLES]
_IS_TIMELESS = [needle.is_timeless for needle in NEEDLES]


class Ends:
    """The first and the last message of each key."""

    def __init__(self) -> None:
        self._pairs: dict[object, list[Message]] = {}

    def add(self, key: object, message: Message) -> None:
        pair = self._pairs.setdefault(key, [message, message])
        if message.position < pair[0].position:
            pair[0] = message
        elif message.position > pair[1].position:
            pair[1] = message

    def __iter__(self) -> Iterator[Message]:
        for first, last in self._pairs.values():
            yield from (first,) if first is last else (first, last)


class Familiar:
    """Drops two kinds of hit: a document's sign in what is plainly a log line, and a node's condition said again."""

    def __init__(self) -> None:
        self._envelopes: tuple[bytes, ...] = ()
        self._shapes: set[bytes] = set()
        self._conditions: set[bytes] = set()

    def learn(self, raw: bytes, envelope: str) -> None:
        """Note that a line was a log's. So is any that has its envelope, or else all its text, but for numbers."""
        known = envelope.encode().translate(_WITHOUT_NUMBERS)
        if 0 < len(known) < _ENVELOPE_BYTES:
            if known not in self._envelopes:
                self._envelopes = (known, *self._envelopes[: _ENVELOPES - 1])
            return
        if len(self._shapes) > _REMEMBERED // 10:
            self._shapes.clear()
        if len(raw) < _ENVELOPE_BYTES * 10:
            self._shapes.update(raw.translate(_WITHOUT_NUMBERS).split(b"\n"))

    def others(self, data: bytes, hits: list[Hit]) -> list[Hit]:
        kept = []
        for hit in hits:
            end, index = hit
            if _IS_ONLY_A_SIGN[index]:
                if self._is_in_a_log_line(data, end):
                    continue
            elif _IS_A_CONDITION[index]:
                # A kubelet says these every few seconds until it has registered.
                start = data.rfind(_RECORDING, max(0, end - _CONDITION_BYTES), end)
                said = data[start:end] + data[end : data.find(b"\n", end)].partition(_NEXT_FIELD)[0]
                if start < 0 or said in self._conditions:
                    continue
                self._conditions.add(said)
            else:
                self._conditions.clear()
            kept.append(hit)
        return kept

    def _is_in_a_log_line(self, data: bytes, end: int) -> bool:
        if not self._envelopes and not self._shapes:
            return False
        start = data.rfind(b"\n", 0, end - 1) + 1
        if data[start : min(end, start + _ENVELOPE_BYTES)].translate(_WITHOUT_NUMBERS).startswith(self._envelopes):
            return True
        stop = data.find(b"\n", end - 1, start + _ENVELOPE_BYTES * 10) if self._shapes else -1
        return stop > 0 and data[start:stop].translate(_WITHOUT_NUMBERS) in self._shapes


def _in_its_field(tail: bytes) -> bytes:
    """Drop a record's further fields, such as its time. JSON klog has the identifiers there, and a short message."""
    message = tail.partition(_NEXT_FIELD)[0]
    return message if len(message) > _IDENTIFIER_BYTES else tail


class Repeats:
    """Finds the join lines that agree with an earlier one from the needle on, as a crash loop's do."""

    def __init__(self) -> None:
        self._seen: set[bytes | int] = set()

    def split(self, data: bytes, hits: list[Hit]) -> tuple[list[Hit], dict[bytes | int, Hit]]:
        """Return the hits that say something new, and the last of each thing that was said again."""
        find = data.find
        keys = [data[end : find(b"\n", end)] if _IS_TIMELESS[index] else end for end, index in hits]
        if data.startswith(b'\n{"'):
            keys = [_in_its_field(key) if isinstance(key, bytes) else key for key in keys]
        last = dict(zip(keys, hits, strict=True))
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        new = last.keys() - self._seen
        self._seen.update(key for key in new if isinstance(key, bytes))
        first = dict(zip(reversed(keys), reversed(hits), strict=True)) if new else {}
        again = {key: hit for key, hit in last.items() if key not in new or first[key] is not hit}
        return sorted(first[key] for key in new), again
