"""A verdict on one key or one stage, and what to do about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from airflow_skew.model.text import Text
from airflow_skew.model.values import Value
from airflow_skew.spark.joins import Side

Severity = Literal["info", "warning", "critical"]
AqeReason = Literal[
    "disabled",
    "below_threshold",
    "join_type",
    "extra_shuffle",
    "user_repartition",
    "plan_shape",
    "averaged_block_sizes",
    "single_mapper",
    "already_split",
]


@dataclass(frozen=True)
class Fix:
    """One way to cure a finding: settings, a snippet or advice."""

    kind: str  # such as conf, broadcast, salt
    title: Text
    effect: Text
    risk: Text
    conf: dict[str, str] = field(default_factory=dict)
    pyspark: Optional[str] = None
    sql: Optional[str] = None
    hive_conf: dict[str, str] = field(default_factory=dict)
    changes_result: bool = False
    seconds_saved: Optional[float] = None  # predicted from the run's tasks and cores
    patch: Optional[str] = None  # a unified diff of the job's own code


@dataclass(frozen=True)
class CodeLine:
    file: str  # relative to the folder that was given
    line: int


@dataclass(frozen=True)
class Finding:
    """One problem of a key or a stage, with its evidence and its fixes."""

    cause: str
    severity: Severity
    summary: Text  # one line: what, and how bad
    evidence: tuple[Text, ...] = ()
    source: Optional[str] = None  # with key, names an entry of Report.keys
    key: Optional[str] = None
    stage_id: Optional[int] = None  # with attempt, names an entry of Report.stages
    attempt: Optional[int] = None
    columns: tuple[str, ...] = ()
    hot_values: tuple[Value, ...] = ()  # only what was measured and confirmed
    suspected_values: tuple[Value, ...] = ()
    key_note: Optional[Text] = None  # what is known of the hot value, or why nothing is
    key_query: Optional[str] = None  # SQL that would settle which value it is
    seconds_lost: Optional[float] = None
    side: Optional[Side] = None  # of a join
    aqe: Optional[AqeReason] = None
    aqe_note: Optional[Text] = None
    days_open: Optional[int] = None  # from history: 1 when new
    fixes: tuple[Fix, ...] = ()  # best first
    event_queue: Optional[int] = None  # its capacity in a run that dropped events
    accepted: Optional[Text] = None  # why it wakes nobody: the team has accepted this hot value
    repeats: int = 1  # in micro-batches or a loop; seconds_lost is then their sum
    floor_seconds: Optional[float] = None  # the longest blamed task: more executors cannot lower it
    code: Optional[CodeLine] = None  # of the join, window or repartition at fault
    other_code: tuple[CodeLine, ...] = ()  # places that fit equally well
