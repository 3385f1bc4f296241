"""Read as little as settles each key's verdict: some files, else sampled rows, else everything.

The bounds on a share hold however the table is laid out. An interval from the spread between drawn
files is confidently wrong on a sorted table, or after repartition(key), where one file of ordinary
size can hold a third of the rows. These bounds rest only on the table's row count, and on no file
holding a negative number of rows.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import accumulate, cycle, islice
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from airflow_skew.keys.tally import BoundKey, FileTallies, KeyValue, Tally
from airflow_skew.model.check import KeyCheck
from airflow_skew.model.text import show_share

EXACT_ROWS = 1_000_000  # a table up to this size is counted exactly
FIRST_ROUND = 32
_ROUND_STEP = 8
_MOST_FILES = 512  # bounds what the driver holds
_MOST_UNACCOUNTED = 0.10
_ROWS_PER_FILE = 1_000
_SAMPLE_ROWS = 400_000
_SURVEY_ROWS = 20_000
_BLIND_RATE = 0.01  # where counting the rows first would cost a pass of its own
_PARTITION_ROWS = 2_000  # sampled rows that give a partition's size within a few percent

File = Any  # what is drawn as one, by its path or its number: a file, a row group or a scan's task

# The 0.1% risk, shared out: two bounds from files, two from rows, and a remainder that covers
# the allowance for sampling rows within the drawn files.
_FILE_RISK = 0.00044
_ROW_RISK = 0.00005
_ALLOWANCE = 9.0  # standard deviations; overstepped with a chance below 1e-17
_HALVINGS = 14

# (part of the wealth staked on each file, weight). Bold bets win soonest when files are alike;
# timid ones survive when they are not.
_BETS = ((0.99, 0.7), (0.5, 0.2), (0.15, 0.1))


class KeyTable(Protocol):
    """An engine's table. Its methods name a key by its position in `keys`."""

    keys: Sequence[BoundKey]

    def files(self) -> Sequence[File]:
        """Empty unless the rows can be read file by file."""

    def count(self) -> int: ...

    def read_files(
        self, keys: Sequence[int], files: Sequence[File], rate: float, seed: int
    ) -> Mapping[int, FileTallies]: ...

    def read_rows(self, keys: Sequence[int], rate: float, seed: int) -> Mapping[int, Tally]: ...

    def row_bytes(self) -> float:
        """A row's mean size in a shuffle: `fixed_row_bytes`, then text padded to 8 bytes."""


class Interval(NamedTuple):
    low: float
    high: float

    def settles(self, limit: float) -> bool:
        return self.low > limit or self.high <= limit

    def clamp(self, share: float) -> float:
        return min(max(share, self.low), self.high)


@dataclass(frozen=True)
class Estimate:
    """A tally that settles the verdict on its key."""

    method: Literal["exact", "files", "rows"]
    tally: Tally
    rows: int  # in the whole source
    head: Interval
    interval_of: Callable[[KeyValue], Interval]
    files_read: int | None = None
    files_total: int | None = None


class Sampler:
    def __init__(self, table: KeyTable, check: KeyCheck) -> None:
        is_survey = not check.keys
        self._exact_rows = _SURVEY_ROWS if is_survey else EXACT_ROWS
        self._sample_size = _SURVEY_ROWS if is_survey else _SAMPLE_ROWS
        self._first_round = FIRST_ROUND // 2 if is_survey else FIRST_ROUND
        self._table = table
        self._check = check
        self._limits = [key.written.max_head_share for key in table.keys]
        self._random = Random(check.seed or 0)
        self._estimates: dict[int, Estimate] = {}

    def read(self) -> list[Estimate]:
        # A sample gives only a lower bound on the skew coefficient, which could not pass its gate.
        if not self._check.exact and self._check.max_skew_coefficient is None:
            self._sample()
        if self._open_keys():
            for key, tally in self._table.read_rows(self._open_keys(), 1.0, 0).items():
                self._estimates[key] = exact_estimate(tally, self._check.head_keys)
        return [self._estimates[key] for key in range(len(self._limits))]

    def _open_keys(self) -> list[int]:
        return [key for key in range(len(self._limits)) if key not in self._estimates]

    def _sample(self) -> None:
        files = sorted(self._table.files())
        rows = self._table.count() if files else None
        if rows is not None and rows <= self._exact_rows:
            return
        # One undrawn file can double a shuffle partition, so a forecast looks into them all.
        if rows and not self._check.shuffle_partitions:
            self._draw_files(files, rows)
        if self._open_keys():
            self._sample_rows(rows)

    def _draw_files(self, files: Sequence[File], rows: int) -> None:
        order = self._random.sample(files, min(len(files) // 2, _MOST_FILES))
        rate = min(1.0, _ROWS_PER_FILE * len(files) / rows)
        population = Population(len(files), rows, rate)
        draws = {key: _DrawnFiles(population, self._check.head_keys) for key in self._open_keys()}
        done, wanted = 0, self._first_round
        while done < wanted <= len(order):
            tallies = self._table.read_files(list(draws), order[done:wanted], rate, self._seed())
            done = wanted
            for key, drawn in draws.items():
                drawn.add(tallies[key])
                if estimate := drawn.estimate(self._limits[key]):
                    self._estimates[key] = estimate
            draws = {key: draws[key] for key in self._open_keys()}
            needs = [draws[key].files_needed(self._limits[key], len(order)) for key in draws]
            # If one key needs a pass over every file, the others may as well share it.
            wanted = max(needs) if needs and all(needs) else done

    def _sample_rows(self, rows: int | None) -> None:
        partitions = self._check.shuffle_partitions or 0
        wanted = max(self._sample_size, 2 * _PARTITION_ROWS * partitions)
        rate = wanted / rows if rows else _BLIND_RATE
        if rate >= 1:
            return
        for key, tally in self._table.read_rows(self._open_keys(), rate, self._seed()).items():
            total = rows or round(tally.rows / rate)
            fullest = max(tally.partitions.values(), default=0)
            is_enough = fullest >= _PARTITION_ROWS if partitions else tally.rows > 0
            if total > self._exact_rows and is_enough:
                estimate = _from_rows(tally, total, self._check.head_keys)
                if estimate.head.settles(self._limits[key]):
                    self._estimates[key] = estimate

    def _seed(self) -> int:
        return self._random.getrandbits(62)


class _DrawnFiles:
    """What the files drawn so far prove about one key."""

    def __init__(self, population: Population, head_keys: int) -> None:
        self._population = population
        self._head_keys = head_keys
        self._together = Tally()
        self._files: list[Tally] = []
        self._totals: Counter[KeyValue] = Counter()
        self._leaders: list[KeyValue] = []
        self._inside: list[Draw] = []

    def add(self, tallies: FileTallies) -> None:
        self._together = self._together.plus(tallies.together)
        for file in tallies.each:
            self._files.append(file)
            self._bet_on_leaders(file)

    def estimate(self, limit: float) -> Estimate | None:
        """None while the verdict is open."""
        if not self._accounts_for_the_rows():
            return None
        head = self._population.interval(self._inside, in_order(self._outside()))
        if not head.settles(limit):
            return None
        files, rows = self._population.files, self._population.rows
        return Estimate(
            "files", self._together, rows, head, self._interval_of, len(self._files), files
        )

    def files_needed(self, limit: float, most: int) -> int:
        """How many files in all would settle it, were the next like these. 0: more than `most`."""
        if not self._accounts_for_the_rows():
            return 0
        inside = [draw.rows or 0 for draw in self._inside[1:]]
        for files in range(len(self._files) + _ROUND_STEP, most + 1, _ROUND_STEP):
            over = [*self._inside[:1], *in_order(list(islice(cycle(inside), files - 1)))]
            under = in_order(list(islice(cycle(self._outside()), files)))
            if self._population.exceeds(over, limit) or self._population.exceeds(under, 1 - limit):
                return files
        return 0

    def _bet_on_leaders(self, file: Tally) -> None:
        """The values are chosen before the file is looked at, so luck in it cannot pick them."""
        if self._leaders:
            rows = sum(map(file.at_least, self._leaders))
            self._inside.append(Draw(rows, sum(self._totals[value] for value in self._leaders)))
        else:
            self._inside.append(Draw(None, 0))
        self._totals.update(file.top)
        rivals = dict.fromkeys([*self._leaders, *file.top])
        self._leaders = nlargest(self._head_keys, rivals, key=self._totals.__getitem__)

    def _outside(self) -> list[int]:
        """Whichever values are the table's head, a file has at least this many other rows."""
        return [file.rows - file.head_rows(self._head_keys) for file in self._files]

    def _interval_of(self, value: KeyValue) -> Interval:
        return self._population.interval(
            in_order([file.at_least(value) for file in self._files]),
            in_order([file.rows - file.at_most(value) for file in self._files]),
        )

    def _accounts_for_the_rows(self) -> bool:
        """Whether the drawn files, scaled up, hold as many rows as the table.

        The interval is sound either way. But if they do not, the estimate inside it is poor: the
        missing rows are often one value in one file.
        """
        population = self._population
        scale = population.files / (population.rows * population.rate)
        sizes = [file.rows * scale for file in self._files]
        found = sum(sizes) / len(sizes)
        error = math.sqrt(sum((size - found) ** 2 for size in sizes)) / len(sizes)
        return abs(1 - found) <= _MOST_UNACCOUNTED and 1 - found <= 0.01 + 4 * error


def describe_pass(rate: float) -> str:
    """What a table tells the user while `read_rows` runs."""
    return "counting every row" if rate >= 1 else f"sampling {show_share(rate)} of the rows"


def _from_rows(tally: Tally, rows: int, head_keys: int) -> Estimate:
    head = row_interval(tally.head_rows(head_keys), tally.rows, head_keys)
    return Estimate(
        "rows", tally, rows, head, lambda value: row_interval(tally.at_least(value), tally.rows, 1)
    )


def exact_estimate(tally: Tally, head_keys: int) -> Estimate:
    def point(rows: int) -> Interval:
        share = rows / max(tally.rows, 1)
        return Interval(share, share)

    head = point(tally.head_rows(head_keys))
    return Estimate("exact", tally, tally.rows, head, lambda value: point(tally.at_least(value)))


class Draw(NamedTuple):
    """The sampled rows of some kind in one drawn file."""

    rows: int | None  # None: no bet on this file
    earlier: int  # rows of the same kind in the files drawn before it


def in_order(rows: Sequence[int]) -> list[Draw]:
    return list(map(Draw, rows, accumulate(rows, initial=0)))


@dataclass(frozen=True)
class Population:
    """A table whose files are drawn at random, and whose drawn rows are sampled at `rate`."""

    files: int
    rows: int
    rate: float

    def interval(self, inside: Sequence[Draw], outside: Sequence[Draw]) -> Interval:
        """Rows that are not proven to be outside the head may be inside it, wherever they hide."""
        low, high = _proven(self, tuple(inside)), 1 - _proven(self, tuple(outside))
        return Interval(min(low, high), max(low, high))

    def exceeds(self, draws: Sequence[Draw], share: float) -> bool:
        """Whether the draws prove that such rows are more than this share of the table.

        Each file is a bet that it holds more of them than the share leaves for a mean undrawn
        file. Were the share right, the wealth would have a chance of at most the risk of ever
        reaching 1 / risk, however often one looks (Ville's inequality).
        """
        payoffs, supposed = [], share * self.rows * self.rate
        for position, (rows, earlier) in enumerate(draws):
            surely_drawn = earlier - _ALLOWANCE * math.sqrt(earlier)
            left = supposed - surely_drawn if surely_drawn > 0 else supposed
            if left <= 0:
                return True
            if rows is not None:
                payoffs.append(rows * (self.files - position) / left)
        wealth = sum(
            weight * math.prod([1 - stake + stake * payoff for payoff in payoffs])
            for stake, weight in _BETS
        )
        return wealth >= 1 / _FILE_RISK


@lru_cache(256)  # most of a key's rare values have the same draws
def _proven(population: Population, draws: tuple[Draw, ...]) -> float:
    return _last_true(lambda share: population.exceeds(draws, share))


def row_interval(hits: int, rows: int, picked: int) -> Interval:
    """For a row sample in which the `picked` commonest values have `hits` of the `rows`.

    A sample overstates its own commonest values. So the lower bound leaves out one row of each,
    and divides the risk by the number of ways to choose those rows.
    """
    surprise = -math.log(_ROW_RISK)
    low = _chernoff_low(hits - picked, rows - picked, surprise + picked * math.log(rows))
    return Interval(low, 1 - _chernoff_low(rows - hits, rows, surprise))


def _chernoff_low(hits: int, rows: int, surprise: float) -> float:
    if hits <= 0:
        return 0.0
    seen = hits / rows

    def divergence(share: float) -> float:
        misses = (1 - seen) * math.log((1 - seen) / (1 - share)) if seen < 1 else 0.0
        return seen * math.log(seen / share) + misses

    return seen * _last_true(lambda part: rows * divergence(part * seen) >= surprise)


def _last_true(holds: Callable[[float], bool]) -> float:
    """Bisect [0, 1], erring on the low side."""
    low, high = 0.0, 1.0
    if not holds(2**-_HALVINGS):
        return low
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
