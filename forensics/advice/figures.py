"""The figures that people would write in a manifest."""

from collections.abc import Iterator

MIB = 1 << 20
STARTING_POINT = 2  # Times the limit that did not do.


def _step(amount: float) -> int:
    return max(MIB, 1 << max(0, int(amount).bit_length() - 3))


def round_down(amount: float) -> int:
    """Return a figure as people write them: 1, 1.25, 1.5 or 1.75 times a power of two.

    >>> [round_down(mib << 20) >> 20 for mib in (562, 640, 1000)], round_up(562 << 20) >> 20
    ([512, 640, 896], 640)
    """
    return int(amount) // _step(amount) * _step(amount)


def round_up(amount: float) -> int:
    return -(-int(amount) // _step(amount)) * _step(amount)


def descending(most: int, above: int) -> Iterator[int]:
    """Yield `most`, then each round figure below it that is more than `above`.

    >>> [figure >> 20 for figure in descending(400 << 20, 256 << 20)]
    [400, 384, 320]
    """
    while most > above:
        yield most
        most = round_down(most - 1)
