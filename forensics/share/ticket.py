"""Pack a ticket, and prove that its recipient gets the same answer."""

import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import NamedTuple

import msgspec

from forensics.analysis import Analysis, analyse
from forensics.evidence.clocks import Hints
from forensics.share.comparison import Difference, compare
from forensics.share.needed import needed_records
from forensics.share.pseudonyms import PseudonymMap, Pseudonyms
from forensics.share.scrub import Scrubber
from parsers.exports.copies import leave_out_copies
from parsers.exports.own import FORMAT_VERSION, VERSION_KEY, encode_records, rename_sources
from parsers.files.listing import Input
from parsers.read import read_source
from parsers.records.samples import joined
from parsers.records.sources import ROW_TABLES, Records
from parsers.records.texts import Holds
from reports.document import Report, to_json

FOLDER = "evidence/"
_COMPRESSION_LEVEL = 3

Render = Callable[[Report], dict[str, bytes]]


class Ticket(NamedTuple):
    data: bytes
    map: PseudonymMap


class ChangedAnswerError(Exception):
    """The scrubbed evidence leads to another answer."""

    def __init__(self, differences: list[Difference]) -> None:
        super().__init__(differences)
        self.differences = differences


def _zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)  # No date, so that the same evidence gives the same bytes.
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, _COMPRESSION_LEVEL)
    return data.getvalue()


def _reads_back(data: bytes, analysed: Records) -> bool:
    """Return whether `analyze` finds in the zip just the records that were analysed, so that its answer is theirs."""
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "ticket.zip"), "wb") as file:
            file.write(data)
        read = read_source(packed := Input(path, len(data)))
    leave_out_copies(read)
    rename_sources(read, lambda source: source.removeprefix(f"{packed.cited}!"))
    read.sources = [source for source in read.sources if source.formats]
    if any(getattr(read, name) != getattr(analysed, name) for name in (*ROW_TABLES, "context", "sources")):
        return False
    return not analysed.samples or joined(samples.table for samples in read.samples).equals(analysed.samples[0].table)


def _manifest(names: Pseudonyms) -> bytes:
    manifest = {
        "product": "kube-inquest",
        "version": version("kube-inquest"),
        "names_kept": names.keeps_names,
        "replaced": {kind: len(reals) for kind, reals in sorted(names.used.items())},
        "dropped": dict(sorted(names.dropped.items())),
    }
    return to_json(manifest)


def _packed(analysis: Analysis, chosen: Records, hints: Hints, names: Pseudonyms, render: Render) -> Ticket:
    scrubber = Scrubber(analysis.evidence, names)
    records = scrubber.records(chosen)
    records.context += hints.as_context(records)
    for part in analysis.clusters:
        records.context += scrubber.cluster(part.cluster.key, part.evidence.records)
    stored = msgspec.json.encode({VERSION_KEY: FORMAT_VERSION, "frames": msgspec.Raw(encode_records(records))})
    rename_sources(records, lambda source: FOLDER + source)
    report = analyse(records, Hints()).report

    def rename(holds: Holds, real: str) -> str | None:
        # Most controllers are named by the product, and not by the evidence.
        return names.given("user", real) if holds is Holds.ACTOR else scrubber.text(holds, real)

    differences, real_ids = compare(analysis.report, report, rename)
    if differences:
        raise ChangedAnswerError(differences)
    names.map.ids |= real_ids
    names.dropped["observations that no finding uses"] = len(analysis.evidence.records.messages) - len(chosen.messages)
    excerpts = {FOLDER + name: "\n".join([*lines, ""]).encode() for name, lines in scrubber.excerpts.items()}
    data = _zipped(render(report) | {"manifest.json": _manifest(names), f"{FOLDER}frames.json": stored} | excerpts)
    if not _reads_back(data, records):
        raise ChangedAnswerError([Difference("the zip", ("frames",))])
    return Ticket(data, names.map)


def _attempts(analysis: Analysis, has_old_names: bool) -> Iterator[tuple[Records, bool]]:
    """Yield what to send, the least first, and whether an old map's names of replicas may be given up."""
    needed = needed_records(analysis)
    yield needed, False
    if has_old_names:
        yield needed, True
    yield analysis.evidence.records, True  # A bystander's line can be all that ties a clock or a node.


def pack(analysis: Analysis, hints: Hints, names: Pseudonyms, render: Render) -> Ticket:
    """Return the ticket's zip.

    `render` gives the members that people read. Raise ChangedAnswerError where no ticket keeps the answer.
    """
    failure = ChangedAnswerError([])
    for chosen, reshapes in _attempts(analysis, "pod" in names.names):
        try:
            return _packed(analysis, chosen, hints, names.afresh(reshapes=reshapes), render)
        except ChangedAnswerError as error:
            failure = error
    raise failure
