"""The real sampler on simulated tables, whose files are only counts."""

import math
from collections import Counter
from random import Random
from typing import NamedTuple

from airflow_skew.keys.sampler import Sampler
from airflow_skew.keys.tally import BoundKey, FileTallies, KeyValue, Tally
from airflow_skew.model.check import Key, KeyCheck, Source

LIMIT = 0.30
KEY = Key(("k",), LIMIT)
FILE_ROWS = 500_000
UNIQUE = None  # in a file's counts: rows whose values occur only once in the table


def _files(number, share, rows=FILE_ROWS, value="hot"):
    return [{value: round(rows * share), UNIQUE: rows - round(rows * share)}] * number


def _own_files(values, files_each=1, rows=FILE_ROWS):
    return [{value: rows} for value in range(values) for _ in range(files_each)]


LAYOUTS = {
    "even, 35%": _files(200, 0.35),
    "even, 5%": _files(200, 0.05),
    "even, exactly 30%": _files(200, 0.30),
    "sorted by the key, 31%": _files(62, 1) + _files(138, 0),
    "sorted by the key, exactly 30%": _files(60, 1) + _files(140, 0),
    "after repartition(key), 36% in one file": _files(1, 0.99, 57_000_000) + _files(199, 0),
    "folders by the key, 35%": _files(70, 1) + _own_files(65, 2),
    "sizes 1 to 1,000, 32% in the large files": _files(10, 0.33, 10**7) + _files(190, 0, 10**4),
    "a single file, 31%": _files(1, 0.31, 10**8),
    "`where` keeps 0.1%, 33% of it bunched": _files(100, 0.9, 7_300) + _files(1900, 0, 670),
    "three values tied at 30%": [
        {0: 400_000, UNIQUE: 100_000},
        {1: 450_000, 0: 50_000},
        {2: 450_000, UNIQUE: 50_000},
    ]
    * 66,
}


class Outcome(NamedTuple):
    wrong_verdicts: int
    missed_intervals: int
    methods: Counter
    mean_files_drawn: float


def simulate(files, trials, head_keys=1):
    table = SimulatedTable(files)
    truth = table.read_rows([0], 1.0, 0)[0].head_rows(head_keys) / table.count()
    table.files_drawn, wrong, missed, methods = 0, 0, 0, Counter()
    for seed in range(trials):
        check = KeyCheck(Source(None), (KEY,), head_keys=head_keys, seed=seed)
        (estimate,) = Sampler(table, check).read()
        share = estimate.head.clamp(estimate.tally.head_rows(head_keys) / estimate.tally.rows)
        wrong += (share > LIMIT) != (truth > LIMIT)
        missed += not estimate.head.low <= truth <= estimate.head.high
        methods[estimate.method] += 1
    return Outcome(wrong, missed, methods, table.files_drawn / trials)


class SimulatedTable:
    keys = (BoundKey(KEY, ("k",), ("string",)),)

    def __init__(self, files):
        self._files = {str(number): counts for number, counts in enumerate(files)}
        self._all = sum(map(Counter, files), Counter())
        self.files_drawn = 0

    def files(self):
        return list(self._files)

    def count(self):
        return self._all.total()

    def read_files(self, keys, files, rate, seed):
        self.files_drawn += len(files)
        random, together = Random(seed), Counter()
        samples = [_sample(self._files[file], rate, random) for file in files]
        for sample in samples:
            together.update(sample)
        return {0: FileTallies(_tally(together, "all"), list(map(_tally, samples, files)))}

    def read_rows(self, keys, rate, seed):
        return {0: _tally(_sample(self._all, rate, Random(seed)), "all")}


def _sample(counts, rate, random):
    return {value: _binomial(rows, rate, random) for value, rows in counts.items()}


def _binomial(rows, rate, random):
    if rate == 1 or rows == 0:
        return rows
    # Unbiased, and as noisy as the real sample, which is all that the bounds depend on.
    return min(rows, max(0, round(random.gauss(rows * rate, math.sqrt(rows * rate * (1 - rate))))))


def _tally(counts, name):
    named = {value: rows for value, rows in counts.items() if value is not UNIQUE and rows}
    if counts.get(UNIQUE):
        named[f"only in {name}"] = 1
    top = sorted(named.items(), key=lambda entry: -entry[1])[:40]
    return Tally(sum(counts.values()), top={KeyValue((value,), 0): rows for value, rows in top})
