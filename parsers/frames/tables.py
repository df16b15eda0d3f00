"""The frames: every record that some inputs gave, and what is known of the inputs themselves."""

from msgspec import Struct

from parsers.frames.common import Message
from parsers.frames.objects import Node, Pod, Setting, Usage
from parsers.frames.revisions import Revision
from parsers.frames.samples import Samples, Series
from parsers.frames.shelves import Shelf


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


class Problem(Struct, gc=False):
    """Trouble with a file."""

    source: str
    what: str
    line: int | None = None
    skipped: bool = False  # Nothing was taken from the source.


class SavedReport(Struct, gc=False):
    source: str
    text: str


class Frames(Struct):
    messages: list[Message] = []
    pods: list[Pod] = []
    nodes: list[Node] = []
    settings: list[Setting] = []
    usage: list[Usage] = []
    context: list[Context] = []
    sources: list[Source] = []
    problems: list[Problem] = []
    saved_reports: list[SavedReport] = []  # Passed through unread; they are no evidence.
    revisions: list[Revision] = []
    series: list[Series] = []
    samples: list[Samples] = []
    shelves: list[Shelf] = []

    def extend(self, other: Frames) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))
