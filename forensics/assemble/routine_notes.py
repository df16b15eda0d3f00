"""The notes that cannot change an answer, which a short report leaves out."""

from forensics.evidence.assumptions import AgesCounted, Assumption, PlacedOnNode, UptimeOnly, YearBorrowed, ZoneFound
from forensics.evidence.index import Evidence
from forensics.narration.notes import assumption_notes


def _is_routine(assumption: Assumption, node_count: int, *, all_are_dated: bool) -> bool:
    match assumption:
        case YearBorrowed() | ZoneFound(by_identifiers=True) | UptimeOnly(is_placed=True):
            return True
        case AgesCounted(collected_at):
            return collected_at is not None or all_are_dated
        case PlacedOnNode(by_folder=True):
            return node_count == 1
    return False


def routine_notes(evidence: Evidence, node_count: int, *, all_are_dated: bool = False) -> list[str]:
    """Return those of the report's notes that tell of something worked out beyond doubt, or that no finding needs."""
    doubtful = {node for node in evidence.notes if not _is_routine(node, node_count, all_are_dated=all_are_dated)}
    kept = set(assumption_notes(doubtful))
    return [note for note in assumption_notes(evidence.notes - doubtful) if note not in kept]
