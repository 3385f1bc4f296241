"""One quantity over a stage's tasks."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from airflow_skew.model.stages import Spread

_LEAST_RATIO = 2  # to the median, for a task to stand out at all
_SURE_RATIO = 10  # past this it stands out however much the others scatter
_SURE_RATIO_OF_FEW = 4  # among few tasks, two or three hot ones make the scatter themselves
_FEW, _MANY = 4, 30
_SCATTERS = 5  # below that, it must be this many interquartile ranges above the median
_BATCH = 2**14  # values sorted at once: so few fit in the processor's cache


class Sorted:
    """Whole numbers by their rank, from the smallest. Unknown values count as 0.

    One sorted list of a million takes 40 MB, so they are sorted in batches and kept in arrays.
    """

    def __init__(self, values: Iterable[int]) -> None:
        self.count = self.zeros = self.total = 0
        self._batches: list[array[int]] = []  # without the zeros
        unread = iter(values)
        while batch := sorted(islice(unread, _BATCH)):
            positive = batch[bisect_right(batch, 0) :]
            self.count += len(batch)
            self.zeros += len(batch) - len(positive)
            self.total += sum(positive)
            if positive:
                self._batches.append(array("Q", positive))  # unsigned ones fill faster

    def __getitem__(self, rank: int) -> int:
        batches, rank = self._batches, rank - self.zeros
        if rank < 0 or not batches:
            return 0
        if len(batches) == 1:
            return batches[0][rank]
        # The first number that has more than `rank` values at or below it.
        numbers = range(max(batch[-1] for batch in batches))
        return bisect_right(numbers, rank, key=lambda n: sum(bisect_right(b, n) for b in batches))


class Sample:
    """Sorts the values once and keeps only their order statistics."""

    def __init__(self, positions: Sequence[int], column: Sequence[int]) -> None:
        self.positions, self.column = positions, column
        ordered = Sorted(self.values())
        self.count, self.zeros, self.total = ordered.count, ordered.zeros, ordered.total
        self.max = ordered[self.count - 1]
        self.second = ordered[self.count - 2]
        # The one that reports show. Spark's pages show the upper, but of a few it is a hot task's.
        self.median = ordered[(self.count - (self.count <= _FEW)) // 2]
        # The rest leave out the largest, which among two or three tasks would be its own yardstick.
        rest = self.count - 1
        self.typical = ordered[(rest - 1) // 2]
        self.low = ordered[rest // 4]
        self.scatter = ordered[3 * rest // 4] - self.low if rest > 2 else 0
        if rest >= _MANY:
            # Quartiles of small counts can be close by chance; the low tail is never hot.
            self.scatter = max(self.scatter, self.typical - ordered[rest // 10])
        busy = rest - self.zeros
        self.typical_busy = ordered[self.zeros + (busy - 1) // 2] if busy > 0 else 0

    def values(self) -> Iterable[int]:
        whole = len(self.positions) == len(self.column)
        return self.column if whole else map(self.column.__getitem__, self.positions)

    def where(self, is_wanted: Callable[[int], object]) -> Sample:
        """The same quantity over the tasks whose positions pass a test."""
        return Sample(array("q", filter(is_wanted, self.positions)), self.column)

    @property
    def usual(self) -> int:
        """What a sentence compares a task with: the median, or that of the tasks that had any."""
        return self.median or self.typical_busy

    @property
    def spread(self) -> Spread | None:
        return Spread(self.median, self.max, self.total) if self.max else None

    @cached_property
    def largest(self) -> int:
        """The position of the task with the largest value."""
        if self.max and self.positions == range(len(self.column)):
            return self.column.index(self.max)
        return max(self.positions, key=self.column.__getitem__)

    def at_least(self, least: float) -> list[int]:
        """The positions of the tasks that reach a value, largest first."""
        if self.max < least:
            return []
        column = self.column
        return sorted((p for p in self.positions if column[p] >= least), key=lambda p: -column[p])

    def outliers(self, floor: float) -> list[int]:
        """A few hundred keys spread unevenly by chance, so the bar rises with the scatter."""
        bar = max(_LEAST_RATIO * self.typical, self.typical + _SCATTERS * self.scatter)
        sure = _SURE_RATIO if self.count > _MANY else _SURE_RATIO_OF_FEW
        return self.at_least(max(floor, min(bar, sure * self.typical_busy)))
