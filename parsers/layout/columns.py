"""Put the columns of a table of pods or events in kubectl's usual order, by their titles."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from parsers.patterns import regex

_HEADER = regex(r"\s*(?:[A-Z][A-Z_.-]*(?: [A-Z]+)?(?:\s\s+|\t|$)){2,}$")
_TITLE = regex(r"\S+(?: \S+)*")
_SYNONYMS = {"NS": "NAMESPACE", "POD": "NAME", "NODENAME": "NODE", "NODE_NAME": "NODE", "MSG": "MESSAGE"}
_EVENTS = ("NAMESPACE", "LAST SEEN", "TYPE", "REASON", "OBJECT", "SUBOBJECT", "SOURCE", "MESSAGE")
_PODS = ("NAMESPACE", "NAME", "READY", "STATUS", "RESTARTS", "AGE", "IP", "NODE")
_CUSTOM_PODS = ("NAMESPACE", "NAME", "STATUS", "NODE", "MESSAGE")
_ENDS = ("Evicted", "OOMKilled")


def _order(titles: Sequence[str]) -> tuple[str, ...] | None:
    """Return the order in which a table is to be read, or None where it needs no change."""
    if {"TYPE", "REASON", "OBJECT"}.issubset(titles):
        usual: tuple[str, ...] = _EVENTS
    elif {"NAME", "READY", "STATUS"}.issubset(titles):
        usual = _PODS
    else:
        return _CUSTOM_PODS if "NAME" in titles and "TYPE" not in titles and "ROLES" not in titles else None
    known = [title for title in usual if title in titles]
    return usual if list(titles[: len(known)]) != known else None


def _cells(line: str, starts: Sequence[int]) -> list[str] | None:
    if len(line) > starts[-1] and all(line[at - 1].isspace() for at in starts[1:]):
        return [line[start:stop].strip() for start, stop in pairwise([0, *starts[1:], None])]
    cells = re.split(r"\s\s+|\t", line.strip(), maxsplit=len(starts) - 1)
    return cells if len(cells) == len(starts) else None


def in_usual_order(lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines of one block. A row that does not fit its header stays as it is."""
    order, titles, starts = None, [], []
    for line in lines:
        if line.isupper() and _HEADER.match(line):
            found = list(_TITLE.finditer(line))
            titles, starts = [_SYNONYMS.get(title[0], title[0]) for title in found], [title.start() for title in found]
            order = _order(titles)
        elif order and (cells := _cells(line, starts)):
            row = dict(zip(titles, cells, strict=True))
            if order is _CUSTOM_PODS:
                row["STATUS"] = next((cell for cell in cells if cell in _ENDS), "")
            if row.get("STATUS") != "":
                yield "   ".join(row[title] for title in order if title in row)
                continue
        yield line
