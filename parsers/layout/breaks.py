"""Join the parts of log lines and event rows that a mail program or a terminal wrapped."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from parsers.logs.envelopes import uncut
from parsers.logs.scan import WORDINGS
from parsers.patterns import regex
from parsers.records.common import Kind
from parsers.wordings import kernel
from parsers.wordings.events import NOTICES
from parsers.wordings.wording import Wording, unescape

_NARROWEST, _WIDEST = 60, 260
_COLUMN_GAP = 50  # At most so many spaces are lost where a table's row is broken.
_RENAMED = 12  # People replace names after the wrapping, which shortens a line by up to so much.
_SURE_BREAKS = 4  # So many at one column, and none elsewhere, are a terminal's.
_STARTS = regex(
    r"\s{0,8}(?:(?P<journal>(?:[A-Z][a-z]{2} +\d\d? |\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d\S* )"
    r"|(?P<dmesg>\[(?: *\d+\.\d{3,9}|[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? [\d:]{8} \d{4})\])"
    r'|(?P<inner>[IWEF]\d{4} \d\d:\d\d|time="\d{4})'
    r"|(?P<event>(?:[a-z0-9<(][\w<>:.()-]* +){0,6}(?:Normal|Warning)(?:\s\s|\t| +[A-Z]|$)))"
)
# A prompt, an elision, a key of YAML or `describe`, a table's header or row, or one of the kernel's statistics.
_STANDS_ALONE = regex(
    r"\s*+(?:[$#%❯➜] |-- |--$|\W*(?:\.\.\.|…|snip)\W*$|=+>|\S+@\S+[$#] |(?:sudo|kubectl|oc) "
    r"|[A-Z][\w ]{1,25}:(?:\s\s|$)"
    r"|[A-Z ]{12}|[{}]$|(?:- )?(?:apiVersion|kind|metadata|spec|status|resources|name|reason|message):"
    r"|[a-z_]+ \d+$|\S+ +(?:\S+ +)?\d+/\d+ )"
)


def _start(line: str) -> str | None:
    found = _STARTS.match(line)
    return found.lastgroup if found else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _kernels_kind(text: str) -> Kind | None:
    return next((wording.kind for wording in kernel.WORDINGS if wording.needle in text), None)


def _understood(text: str, wordings: Sequence[Wording]) -> tuple[int, int, int]:
    """Return how much of a text is read: the fields, the characters that gave them, and the length of their values."""
    candidates = (*(wording for wording in wordings if wording.needle in text), kernel.BODY[0])
    for whole in dict.fromkeys((uncut(text), unescape(uncut(text)))):
        if reading := next(filter(None, (wording.read(whole) for wording in candidates)), None):
            values = [value for name, value in reading[0].items() if value is not None and name != "kind"]
            items = sum(len(value) if isinstance(value, tuple) else 1 for value in values)
            return items + 1, len(reading[1].replace(" ", "")), sum(len(str(value)) for value in values)
    return 0, 0, 0


class _Block:
    def __init__(self, lines: Sequence[str], width: int) -> None:
        self.lines, self.width = lines, width
        self.entries = list(self._entries())
        before = [len(lines[at]) for entry in self.entries for at in entry[:-1]]
        self.is_terminal = len(before) >= _SURE_BREAKS and all(length == width for length in before)

    def _continues(self, kind: str, first: int, at: int) -> bool:
        before, line = self.lines[at - 1], self.lines[at]
        if (own := _start(line)) and (own, kind) != ("inner", "journal") and not (own == "journal" and "m=+" in line):
            return False
        if before.endswith((">", "…")) and not before.endswith("nil>") and kind != "event" and len(line) > 1:
            return False
        is_full = len(before) == self.width and at - first > 1
        if _STANDS_ALONE.match(line) and not is_full and not (len(before) == self.width and len(line) < 4):
            return False
        if kind == "event" and _indent(line) > _indent(self.lines[first]):
            return True
        gap = _COLUMN_GAP if kind == "event" else 1
        if self.width < _NARROWEST or len(before) + gap + len(line.lstrip().partition(" ")[0]) <= self.width:
            return False
        said = kind != "event" and _kernels_kind(line)
        return not said or _kernels_kind(" ".join(self.lines[first:at])) in (None, said, Kind.OOM_NO_VICTIM)

    def _entries(self) -> Iterator[range]:
        first, kind = 0, _start(self.lines[0])
        for at in range(1, len(self.lines)):
            if not kind or not self._continues(kind, first, at):
                yield range(first, at)
                first, kind = at, _start(self.lines[at])
        yield range(first, len(self.lines))

    def joined(self, entry: range) -> str:
        """Mail breaks between words and a terminal inside them. Where lengths do not tell, the better reading does."""
        parts = [self.lines[at] for at in entry]
        inside = "".join(parts)
        if len(parts) == 1 or self.is_terminal:
            return inside
        between = " ".join([parts[0].rstrip(), *(part.strip() for part in parts[1:])])
        if any(
            len(before) < self.width - (1 if after[:1].isspace() else _RENAMED) for before, after in pairwise(parts)
        ):
            return between
        wordings = NOTICES if _start(parts[0]) == "event" else WORDINGS
        return max(between, inside, key=lambda it: _understood(it, wordings))


def unwrapped(lines: Sequence[str]) -> list[tuple[range, str]] | None:
    """Return each whole line of a block with the indexes of its parts, or None where nothing is wrapped."""
    spaced = (len(line) for line in lines if " " in line.strip())
    width = 0
    for length in spaced:
        if (width := max(width, length)) > _WIDEST:
            return None
    if all(map(_STARTS.match, lines)):
        return None
    block = _Block(lines, width)
    return [(entry, block.joined(entry)) for entry in block.entries] if len(block.entries) < len(lines) else None
