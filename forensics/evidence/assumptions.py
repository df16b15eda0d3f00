"""What was assumed, or could not be settled, while the evidence was put together. Each becomes a note."""

from typing import Literal

from msgspec import Struct


class PlacedOnNode(Struct, frozen=True):
    source: str
    node: str
    by_folder: bool  # Or else because the evidence has no other node.


class AgesCounted(Struct, frozen=True):
    collected_at: str | None  # None where nothing says when they were printed.


class StampsUnplaced(Struct, frozen=True):
    source: str
    lacks_year: bool
    lacks_zone: bool


class YearBorrowed(Struct, frozen=True):
    pass


class ZoneFound(Struct, frozen=True):
    source: str
    offset_us: int
    by_identifiers: bool  # Or else like the node's other evidence.


class HourRepeated(Struct, frozen=True):
    """Stamps in the hour that daylight saving repeats, with nothing to show which pass they are from."""

    source: str


class UptimeOnly(Struct, frozen=True):
    source: str
    is_placed: bool


Survived = Literal["resize", "request", "deletion"]


class RanOn(Struct, frozen=True):
    """A pod that a line calls evicted, and that was not."""

    pod: str
    survived: Survived


class Conflict(Struct, frozen=True):
    """Snapshots that disagree, with nothing to show which held at the moment in question."""

    about: Literal["pod", "node", "settings"]
    name: str | None
    fields: tuple[str, ...]
    sources: tuple[str, ...]


Assumption = (
    PlacedOnNode
    | AgesCounted
    | StampsUnplaced
    | YearBorrowed
    | ZoneFound
    | HourRepeated
    | UptimeOnly
    | RanOn
    | Conflict
)
