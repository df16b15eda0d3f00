"""A paste without its line numbers, wrapping and unusual column order, and the way back to its own lines."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from parsers.layout.breaks import unwrapped
from parsers.layout.columns import in_usual_order
from parsers.patterns import regex
from parsers.records.common import Origin
from parsers.records.sources import ROW_TABLES, Records
from parsers.wordings.wrapping import as_written

_NUMBER = regex(r" {0,6}(\d{1,7})(?:\t|  |[:-]|$)")
_HAS_NUMBER = regex(r"(?m)^(?: {0,6}\d{1,7}(?:\t|  )|\d{1,7}[:-](?!\d\d[:-]))")
_PARTS_BLOCKS = regex(r"[\s>]*(?:$|```|~~~|\$ )")
_QUOTE = regex(r"(?:> ?)+")
_PLACE = regex(r"^line (\d+)")
_FEWEST_NUMBERED = 3


class Paste(Struct, frozen=True):
    written: list[str]
    lines: list[str]
    parts: list[range]  # The indexes in `written` of each of `lines`.

    @property
    def data(self) -> bytes:
        return "\n".join(self.lines).encode(errors="surrogateescape")

    def _parts(self, number: int) -> range:
        return self.parts[min(number, len(self.parts)) - 1]

    def _cited(self, origin: Origin) -> Origin:
        """Cite the written line on which a quote starts, and as much of the quote as that line holds."""
        if not origin.line:
            pointer = origin.pointer and _PLACE.sub(lambda at: f"line {self._parts(int(at[1]))[0] + 1}", origin.pointer)
            return Origin(origin.source, None, pointer, origin.text)
        parts, words = self._parts(origin.line), origin.text.split()
        lines = {at: self.written[at].encode(errors="surrogateescape").decode(errors="replace") for at in parts}
        if len(parts) == 1 and origin.text not in (line := lines[parts[0]]) and all(word in line for word in words):
            start, stop = min(map(line.find, words)), max(line.find(word) + len(word) for word in words)
            return Origin(origin.source, parts[0] + 1, None, line[start:stop])
        quotes = {at: as_written(origin.text, line) for at, line in lines.items()}
        held = [at for at, quote in quotes.items() if quote and quote in origin.text]
        at = min(held, key=lambda at: (len(quotes[at]) < min(20, len(origin.text)), at), default=parts[0])
        return Origin(origin.source, at + 1, None, quotes[at] if origin.text else "")

    def cite_as_written(self, records: Records) -> None:
        for row in (row for table in ROW_TABLES for row in getattr(records, table)):
            row.origin = self._cited(row.origin)
        for problem in records.problems:
            problem.line = problem.line and self._parts(problem.line)[0] + 1


def _unnumbered(lines: Sequence[str]) -> Iterator[str]:
    """Take off what `cat -n`, `grep -n` or an editor put first. Only numbers that count up by one are sure."""
    found = [(_NUMBER.match(line), line) for line in lines]
    for offset, run in groupby(enumerate(found), lambda item: item[1][0] and int(item[1][0][1]) - item[0]):
        numbered = [pair for _, pair in run]
        is_sure = offset is not None and len(numbered) >= _FEWEST_NUMBERED
        yield from (line[number.end() :] if number and is_sure else line for number, line in numbered)


def _laid_out(block: Sequence[str]) -> list[tuple[range, str]]:
    quote = _QUOTE.match(block[0]) if block[-1].startswith(">") else None
    indent = "" if quote else " " * min(len(line) - len(line.lstrip(" ")) for line in block)
    bare = [line.removeprefix(quote[0] if quote else indent) for line in block]
    if (ordered := list(in_usual_order(bare))) == bare and (whole := unwrapped(bare)):
        return [(parts, indent + line) for parts, line in whole]
    lines = block if ordered == bare else [indent + line for line in ordered]
    return [(range(at, at + 1), line) for at, line in enumerate(lines)]


def undo_form(data: bytes) -> Paste | None:
    """Return None where the text has its plain form already."""
    if b"\x1b" in data:  # Colour codes have no width.
        return None
    text = data.decode(errors="surrogateescape")
    written = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    paste, start = Paste(written, [], []), 0
    for is_gap, run in groupby(
        _unnumbered(written) if _HAS_NUMBER.search(text) else written, lambda line: bool(_PARTS_BLOCKS.match(line))
    ):
        block = list(run)
        for parts, line in [(range(at, at + 1), line) for at, line in enumerate(block)] if is_gap else _laid_out(block):
            paste.lines.append(line)
            paste.parts.append(range(start + parts.start, start + parts.stop))
        start += len(block)
    return paste if paste.lines != written else None
