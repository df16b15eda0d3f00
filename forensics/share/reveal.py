"""Put real names and ids back into text that speaks of a ticket."""

import re
from bisect import bisect_left

from forensics.share.pseudonyms import UID, PseudonymMap
from parsers.patterns import regex
from reports.spelling import printable

_SHORTEST_ID_DIGITS = 8
_KINDS = (
    "node-group|priority-class|node|cluster|address|namespace|pod|container|workload|volume|process|user|taint|image"
    "|tag|term|unit"
)
_STAND_IN = regex(
    rf"(?P<unit>(?<![^\W_])unit\d+(?![^\W_]))"
    r"|(?<![^\W_])(?<![^\W_]-)(?P<image>image-\d+)/(?P<last>[\w.-]*\w)"
    rf"|(?<![^\W_])(?<![^\W_]-)(?P<name>(?:{_KINDS})-\d+)(?P<rest>(?:-[a-z0-9]{{8}}(?:-[a-z]{{5}})?)?)(?![^\W_])"
    rf"|(?<![^\W_])(?P<finding>[a-z]+-[0-9a-f]{{4,12}})(?![^\W_]|-[0-9a-f]{{4}})"
    rf"|(?:(?<![^\W_])|(?<=pod))(?P<id>{UID}|[0-9a-f]{{{_SHORTEST_ID_DIGITS},64}})(?![^\W_])",
    re.IGNORECASE,
)


class _Prefixes:
    def __init__(self, reals: dict[str, str]) -> None:
        self._reals, self._ordered = reals, sorted(reals)

    def get(self, prefix: str) -> str | None:
        at = bisect_left(self._ordered, prefix)
        found = {self._reals[stand_in] for stand_in in self._ordered[at : at + 2] if stand_in.startswith(prefix)}
        return found.pop() if len(found) == 1 else None


class Revealer:
    """`unknown` gathers what looks like a stand-in and is not in the map."""

    def __init__(self, saved: PseudonymMap) -> None:
        by_kind = {kind: {stand_in: real for real, stand_in in known.items()} for kind, known in saved.names.items()}
        digits = by_kind.pop("id", {})
        self._digits = _Prefixes({stand_in: saved.ids.get(stand_in, real) for stand_in, real in digits.items()})
        findings = {stand_in: real for stand_in, real in saved.ids.items() if stand_in not in digits}
        self._findings, self._finding_kinds = _Prefixes(findings), {finding.partition("-")[0] for finding in findings}
        self._names = {stand_in: printable(real) for known in by_kind.values() for stand_in, real in known.items()}
        self.replaced = 0
        self.unknown: dict[str, None] = {}

    def _id(self, written: str) -> str | None:
        """Keep the spelling. A version 1 map holds only the first digits of a container's or an image's id."""
        if not (real := self._digits.get(re.sub("[-_]", "", written))):
            return None
        if not re.fullmatch("[0-9a-f]+", real):
            return printable(real)
        digits = iter(real)
        return "".join(char if char in "-_" else next(digits, "") for char in written).rstrip("-_")

    def _name(self, name: str, rest: str) -> str | None:
        if name + rest in self._names:
            return self._names[name + rest]
        if name not in self._names:
            self.unknown[name] = None
            return None
        return self._names[name] + rest

    def _image(self, name: str, last: str) -> str | None:
        """Return the real name of an image.

        A stand-in may end in the last part of its repository, which the real name has already.
        """
        if not (real := self._name(name, "")):
            return None
        last = self.reveal(last)
        return real if last == "pause" or real.rpartition("/")[2].startswith(last) else f"{real}/{last}"

    def _finding(self, written: str) -> str | None:
        kind, _, digits = written.partition("-")
        if kind not in self._finding_kinds:  # As in `docker-0123456789ab`.
            real = self._id(digits) if len(digits) >= _SHORTEST_ID_DIGITS else None
            return f"{kind}-{real}" if real else None
        if not (real := self._findings.get(written)):
            self.unknown[written] = None
        return real

    def _real(self, found: re.Match[str]) -> str:
        if found["unit"]:
            real = self._name(f"unit-{found['unit'][4:]}", "")
        elif found["image"]:
            real = self._image(found["image"].lower(), found["last"])
        elif found["name"]:
            real = self._name(found["name"].lower(), found["rest"])
        elif found["finding"]:
            real = self._finding(found[0].lower())
        else:
            real = self._id(found[0].lower())
        self.replaced += real is not None
        return real or found[0]

    def reveal(self, text: str) -> str:
        """Replace in one pass, since a real name may look like another's stand-in."""
        return _STAND_IN.sub(self._real, text)
