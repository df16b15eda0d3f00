"""Decode JSON and YAML documents, and pass on what they hold."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from parsers.exports import log_stores
from parsers.exports.log_stores import Slice
from parsers.exports.store_events import as_object
from parsers.exports.store_pages import Pages
from parsers.files import limits, passed_over, streams
from parsers.files.json_parts import Document, Part
from parsers.files.streams import Stream
from parsers.kubectl.tree import branch, branches, list_decoder, text
from parsers.metrics.forms import starts_an_answer
from parsers.objects import ObjectReader
from parsers.patterns import regex
from parsers.records.sources import FileError, SavedReport
from parsers.values.fields import Record, decode_json
from parsers.values.quantities import without_huge_numbers

_TOO_DEEP = f"{limits.DOCUMENT_NESTING} levels of nesting"
_DEEP_JSON = regex(rb"(?:[\[{](?:\s*\"\w*\":)?\s*){%d}" % limits.DOCUMENT_NESTING)
SAVED_REPORT = regex(rb'\s*\{\s*"schema_version"\s*:\s*\d+\s*(?:,\s*"headline"|\})')
_DEEPEST_HOLDER = 4  # Levels of another program's JSON around an object.


class DocumentReader:
    """Reads objects itself, and hands a log store's rows to `read_rows` with their pointer's template."""

    def __init__(self, objects: ObjectReader, read_rows: Callable[[Iterable[Record], str], None]) -> None:
        self.objects, self.read_rows = objects, read_rows
        self._line = 1
        self._noted: set[str] = set()

    def note(self, what: str) -> None:
        if what not in self._noted:
            self._noted.add(what)
            self.objects.records.problems.append(FileError(self.objects.source, what))

    def read_record(self, record: Record, place: str) -> bool:
        """Read a line or row that holds no log entry."""
        pointer = f"{place}#" if place.startswith("line") and "#" not in place else place
        if self.objects.read(as_object(record) or record, pointer):
            return True
        if log_stores.tables_in(record):
            self.note(
                "has batches of log rows among other lines, which were not read; save them in a file of their own"
            )
            return True
        return False

    def read_json(self, data: bytes, pointer: str = "") -> bool:
        """Read one JSON document, also a cut one. Return False where it is not JSON of a known kind."""
        pages = Pages()
        rows = self._read_part(Part(_decoded(data), data, "", 0, is_last=True), pointer, pages)
        self._read_export(iter(rows or ()), pages)
        return rows is not None

    def read_json_documents(self, stream: Stream, line: int = 1) -> int:
        """Read documents one after another, as `--watch`, `cluster-info dump` and a store's pages come.

        Stop at anything else, and return its line.
        """
        pages, self._line = Pages(), line
        self._read_export(self._read_each(stream, pages), pages)
        return self._line

    def _read_export(self, rows: Iterator[Record], pages: Pages) -> None:
        """All rows are one log, since an OOM report may span two pages."""
        if (first := next(rows, None)) is not None:
            self.read_rows(chain([first], rows), pages.places)
            if warning := pages.warning():
                self.note(warning)

    def _read_each(self, stream: Stream, pages: Pages) -> Iterator[Record]:
        while head := stream.peek(256):
            if head[:1].isspace():
                self._line += stream.read(len(head) - len(head.lstrip())).count(b"\n")
            elif head.startswith(passed_over.DUMPED_LOG_START):
                for end in (passed_over.DUMPED_LOG_END, b"\n"):
                    self._line += sum(block.count(b"\n") for block in streams.through(stream, {end: 0}))
            elif starts_an_answer(head):
                return
            elif SAVED_REPORT.match(head):
                document = Document(stream, _decoded)
                self._save_report(document.text())
                self._line += document.lines
            elif head.startswith((b"{", b"[")):
                document = Document(stream, _decoded)
                for part in document.parts():
                    rows = self._read_part(part, f"line {self._line}#" if self._line > 1 else "", pages)
                    if rows is None and not part.first and not _is_heading(part, stream):
                        document.give_back()
                        return
                    yield from rows or ()
                self._line += document.lines
            else:
                return

    def _save_report(self, text: str) -> None:
        self.objects.records.saved_reports.append(SavedReport(self.objects.source, text))

    def _read_part(self, part: Part, pointer: str, pages: Pages) -> Iterable[Record] | None:
        """Read a part's objects, or return its rows. Return None where it is of no known kind."""
        if SAVED_REPORT.match(part.data):
            self._save_report(part.data.decode(errors="replace"))
            return ()
        if not part.first and _DEEP_JSON.search(part.data, 0, 65536):
            raise limits.past(_TOO_DEEP)
        if part.value is not None:
            return self._read_value(part.value, pointer, Slice(part.pointer, part.first), pages)
        value, is_cut = _until_break(part.data)
        # Objects that were edited by hand are better read line by line, as fragments. A store's rows never are.
        if not is_cut and not part.first and not log_stores.tables_in(value):
            return None
        rows = self._read_value(value, pointer, Slice(part.pointer, part.first), pages) if value else None
        if rows is not None or part.first:
            self.note(
                "is cut short inside a JSON document; what came before the cut was read"
                if is_cut
                else "is damaged inside a JSON document; only what came before the damage was read"
            )
        return rows

    def _read_value(self, value: Any, pointer: str, part: Slice, pages: Pages) -> Iterable[Record] | None:
        if isinstance(value, dict):
            if value.get("kind") == "Status" and value.get("status") == "Failure":
                raise limits.UnreadableError(f"is a saved API error ({value.get('reason')})")
            if _is_list_of_objects(value):
                return self._read_objects(value, pointer, part)
            if "items" not in value and self.objects.read(value, pointer):
                return ()
        if isinstance(value, list) and (rows := log_stores.single_rows(value)):
            return pages.loose(rows, pointer)
        if tables := log_stores.tables_in(value, part):
            self._read_held(value, pointer, lists=False)
            return pages.rows(value, tables, pointer, part)
        if rows := log_stores.single_rows(value):
            return pages.loose(rows, pointer)
        if (is_read := self._read_objects(value, pointer, part)) is not None:
            return is_read
        lines = log_stores.loose_lines(value)
        if self._read_held(value, pointer, lists=True) and not lines:
            return ()
        if lines:
            self.note("is JSON in an unknown layout, so its log lines were read without the fields around them")
        return pages.loose(lines, pointer) if lines else None

    def _read_held(self, value: Any, pointer: str, *, lists: bool, depth: int = 0) -> bool:
        """Read the pods, nodes and events that another program's JSON holds under its own keys, or in a string."""
        parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        is_read = False
        for key, held in parts if depth < _DEEPEST_HOLDER else ():
            part = decode_json(held.encode(errors="replace")) if isinstance(held, str) and held[:1] == "{" else held
            if isinstance(part, dict) and part.keys() & {"metadata", "involvedObject", "items"}:
                is_read |= self.objects.read(part, f"{pointer}/{key}")
            elif lists or isinstance(part, dict):
                is_read |= self._read_held(part, f"{pointer}/{key}", lists=lists, depth=depth + 1)
        return is_read

    def _read_objects(self, value: Any, pointer: str, part: Slice) -> tuple[()] | None:
        if not part.first:
            return () if self.objects.read(value, pointer) else None
        is_wrapped = isinstance(value, dict)
        kind = (text(value, "kind") or "").removesuffix("List") if is_wrapped else None
        for index, item in enumerate(branches(value, "items") if is_wrapped else value, part.first):
            self.objects.read(item, f"{pointer}{part.pointer}/{index}", kind or None)
        return ()

    def read_yaml(self, text: str, pointer: str = "") -> bool:
        """Read well-formed YAML objects. Return False where the text is anything else."""
        import yaml_rs

        # The parser recurses, and would overflow the stack.
        levels = limits.DOCUMENT_NESTING
        if re.search(rf"[-?\[{{](?:(?<=[-?]) |(?<=[\[{{]) ?)(?:[-?] |[\[{{] ?){{{levels - 1}}}", text) or (
            (indent := " " * 2 * levels) in text and re.search(rf"\n{indent}[^:\n]*:\n", text)
        ):
            raise limits.past(_TOO_DEEP)
        try:
            value = yaml_rs.loads(
                without_huge_numbers(text),
                parse_datetime=False,
                alias_limits=yaml_rs.AliasLimits(limits.YAML_ALIAS_EVENTS),
            )
        except (ValueError, TypeError) as error:
            if "alias" in str(error) and "limit" in str(error):
                raise limits.past(f"{limits.YAML_ALIAS_EVENTS:,} values from YAML aliases") from None
            return False
        documents = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
        if documents and all(
            isinstance(document, dict) and "insertId" in document for document in documents
        ):  # gcloud's default.
            pages = Pages()
            self._read_export(pages.rows(None, [log_stores.Table(pointer, documents)], "", Slice()), pages)
            return True
        if not documents or not all(map(_is_whole, documents)):
            return False
        return self.objects.read(documents[0] if len(documents) == 1 else documents, pointer)


def _is_whole(document: Any) -> bool:
    """Tell an object from a fragment or a pasted log, which may happen to be YAML too."""
    if not isinstance(document, dict) or not all(isinstance(key, str) and key.isalnum() for key in document):
        return False
    parts = (document.get(name, {}) for name in ("metadata", "spec"))
    is_unflattened = all(isinstance(part, dict) for part in parts) and "name" not in document
    return is_unflattened and (isinstance(document.get("kind"), str) or isinstance(document.get("items"), list))


def starts_an_export(data: bytes) -> bool:
    """Tell whether text starts with a log store's document, which may go on beyond it."""
    return bool(log_stores.tables_in(_until_break(data)[0]))


def _is_heading(part: Part, following: Stream) -> bool:
    """Tell a line between a store's batches that only names the query or counts its rows."""
    data = part.data.strip()
    has_words = re.search(rb'\w \w|"(?:reason|exitCode)"', data)
    return part.value is not None and b"\n" not in data and not has_words and following.peek(8).lstrip()[:1] == data[:1]


def _is_list_of_objects(value: Any) -> bool:
    """Tell kubectl's `items` from a log store's."""
    if not isinstance(value, dict) or "items" not in value:
        return False
    items = branches(value, "items")[:1]
    return (text(value, "kind") or "").endswith("List") or any("name" in branch(item, "metadata") for item in items)


def _decoded(data: bytes) -> Any:
    if b'"items"' in data[:400]:
        try:
            if _is_list_of_objects(value := list_decoder().decode(data)):
                return value
        except msgspec.ValidationError, UnicodeDecodeError, RecursionError:
            pass  # An odd field or a stray byte, which the untyped reading survives.
        except msgspec.DecodeError:
            return None
    return decode_json(data)


def _until_break(data: bytes) -> tuple[Any, bool]:
    """Return the part of a JSON document that precedes its first fault, and whether that is an early end."""
    import ijson

    builder, depth, is_cut = ijson.ObjectBuilder(), 0, False
    try:
        # A number at the very end may have lost digits.
        for event, value in ijson.basic_parse(data.rstrip().rstrip(b"0123456789.-"), use_float=True, buf_size=1024):
            builder.event(event, value)
            depth += event.startswith("start_") - event.startswith("end_")
            if depth > limits.DOCUMENT_NESTING:
                raise limits.past(_TOO_DEEP)
    except (ijson.JSONError, ValueError) as error:
        is_cut = "premature EOF" in str(error) or "Incomplete JSON" in str(error)
    return getattr(builder, "value", None), is_cut
