"""Every record that some inputs gave, and what is known of the inputs themselves."""

from msgspec import Struct, field

from parsers.records.common import Message
from parsers.records.deferred import DeferredLog
from parsers.records.objects import Constraint, Node, Pod, Setting, Usage, Volume
from parsers.records.revisions import Revision
from parsers.records.samples import Samples, Series

# The tables whose rows each have an origin.
ROW_TABLES = ("messages", "pods", "nodes", "settings", "usage", "revisions", "constraints", "volumes", "series")


class Context(Struct, gc=False):
    """What a bundle's own files say of every source under `folder`."""

    folder: str
    key: str  # host, zone, collected, booted, missing, or given_year and given_zone from the command line.
    value: str
    source: str


class Source(Struct, gc=False):
    source: str
    formats: tuple[str, ...] = ()  # Empty when nothing in it was recognised.
    lines: int | None = None
    pods: int = 0
    events: int = 0


class FileError(Struct, gc=False):
    """Trouble with a file."""

    source: str
    what: str
    line: int | None = None
    skipped: bool = False  # Nothing was taken from the source.


class SavedReport(Struct, gc=False):
    source: str
    text: str


class Records(Struct):
    messages: list[Message] = []
    pods: list[Pod] = []
    nodes: list[Node] = []
    settings: list[Setting] = []
    usage: list[Usage] = []
    context: list[Context] = []
    sources: list[Source] = []
    problems: list[FileError] = []
    saved_reports: list[SavedReport] = []  # Passed through unread; they are no evidence.
    revisions: list[Revision] = []
    constraints: list[Constraint] = []
    volumes: list[Volume] = []
    series: list[Series] = []
    samples: list[Samples] = []
    deferred_logs: list[DeferredLog] = field(default_factory=list, name="shelves")

    def extend(self, other: Records) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))
