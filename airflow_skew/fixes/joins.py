"""Fixes that rewrite a join: one side is broadcast or cut down, or the hot values are set apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from airflow_skew.fixes.join_step import ALIASES, JoinStep
from airflow_skew.fixes.partitions import even_partitions
from airflow_skew.fixes.problem import (
    HotKey,
    Problem,
    can_paste,
    matches,
    matches_any,
    python_values,
    show_values,
)
from airflow_skew.fixes.savings import hashed_pieces, saving, saving_in_place, saving_unshuffled
from airflow_skew.fixes.snippets import (
    Snippet,
    columns_in,
    is_table,
    lines,
    python,
    python_call,
    python_settings,
    sql_settings,
)
from airflow_skew.model import Fix
from airflow_skew.model.text import Text, joined, show_bytes, show_count, tr, tr_in
from airflow_skew.model.values import kind_of
from airflow_skew.spark.joins import Side, can_broadcast
from airflow_skew.spark.settings import DRIVER_MEMORY
from airflow_skew.spark.sizing import MAX_BROADCAST_MATCHES, broadcast_limit

_ISOLATING_PASSES = 2  # for the hot rows, and for the unmatched rows of the other side
_STREAM_SALTS = 8  # for every key, so each one more is another copy of the other side's state
_SAME_SALT = " AND skew_salt = skew_copy"
_READS_TWICE = tr("The inputs are read twice: cache them if they are costly to compute.")
_SMALL_MATCHES = tr("The other side's rows for these values must fit in the driver's memory.")


def broadcast(problem: Problem, join: JoinStep) -> Fix | None:
    side = join.side if problem.finding.cause == "broadcastable" else join.other_side
    if not can_broadcast(join.how, side) or not (join.small_side == side or join.assumed):
        return None
    size = join.input(side).bytes
    name = join.input(side).source_name or tr("the {side} side", side=side_name(side))
    if size is None:
        memory = problem.conf.value(DRIVER_MEMORY) if problem.stage else None
        limit = show_bytes(broadcast_limit(memory))
        title = tr("Broadcast the other side, if it is under {limit} in memory", limit=limit)
    else:
        title = tr("Broadcast {name} ({size})", name=name, size=show_bytes(size))
    effect = tr("Nothing is shuffled by {key}, so no value of it can be hot.", key=problem.key)
    risk = tr(
        "The driver and every executor hold that side whole. Allow four times its size in "
        "spark.driver.memory, and never broadcast more than about 2 GB."
    )
    written = join.rewritten(side, frame="F.broadcast({})", hint=f"BROADCAST({side[0]})")
    hive = {"hive.auto.convert.join": "true"}
    if size and 2 * size > 25_000_000:  # Hive's own limit
        hive["hive.mapjoin.smalltable.filesize"] = str(2 * size)
        hive["hive.auto.convert.join.noconditionaltask.size"] = str(2 * size)
    saved = saving_unshuffled(problem, size or 0)
    title = join_title(problem, title)
    return Fix("broadcast", title, effect, risk, hive_conf=hive, seconds_saved=saved, **written)


def route_around(problem: Problem, join: JoinStep) -> Fix | None:
    """NULL or a placeholder is the hottest value, or is suspected to be."""
    values = problem.values or _suspected_null(problem)
    if not values or values[0].kind == "business" or not _can_broadcast_matches(join):
        return None
    shown, rows = show_values(values), show_count(sum(value.rows for value in values))
    title = tr(
        "Route the rows where {key} is {shown} around the shuffle", key=problem.key, shown=shown
    )
    effect = tr(
        "{rows} rows stay in the tasks that read them, and are all still in the result.", rows=rows
    )
    if not problem.values:
        effect = tr(
            "Cures the skew if NULL is hot, as suspected. The result is the same either way."
        )
    return _in_two_parts(problem, join, values, "route_around", title, effect)


def broadcast_hot(problem: Problem, join: JoinStep) -> Fix | None:
    is_routed = problem.values and problem.values[0].kind != "business"
    if is_routed or not _can_broadcast_matches(join):
        return None  # route_around is this same fix
    title = tr("Broadcast only the matches of {hot}", hot=_hot(problem))
    effect = tr("The hot rows stay in the tasks that read them; the rest join as before.")
    return _in_two_parts(problem, join, problem.values, "broadcast_hot", title, effect)


def _in_two_parts(
    problem: Problem, join: JoinStep, values: Sequence[HotKey], kind: str, title: Text, effect: Text
) -> Fix:
    only_null = bool(values) and not _matchable(values)
    risk = _READS_TWICE if only_null else joined([_READS_TWICE, _SMALL_MATCHES])
    isolating = 0 if join.can_split or only_null else _ISOLATING_PASSES - 1
    saved = saving_in_place(problem, passes=1 + isolating + _passes_of_helper(values))
    if values and not problem.values:
        saved = None  # NULL is only suspected
    written = _hot_and_cold(join, values)
    return Fix(kind, join_title(problem, title), effect, risk, seconds_saved=saved, **written)


def _hot_and_cold(join: JoinStep, values: Sequence[HotKey]) -> Snippet:
    """Hot rows meet a broadcast of their matches; rows with a NULL key meet an empty table."""
    side, other, matching = join.side, join.other_side, _matchable(values)
    if not values or (matching and not join.can_split):
        return Snippet(pyspark=_skew_join(join, "broadcast_hot", values))
    if not join.can_write:
        return Snippet()
    is_hot = matches_any(join.input(side).key_sql(), values)
    is_match = matches_any(join.input(other).key_sql(), matching)
    few = f"F.broadcast({other}.where({python(is_match)}))" if matching else f"{other}.limit(0)"
    pyspark = join.pyspark(
        join.python_on(),
        f"is_hot = F.expr({python(is_hot)})",
        f"cold = {join.python_join({side: f'{side}.where(~is_hot)'})}",
        f"hot = {join.python_join({side: f'{side}.where(is_hot)', other: few})}",
        "result = cold.union(hot)",
    )
    tables = join.tables
    cold = tables | {side: f"(SELECT * FROM {tables[side]} WHERE NOT ({is_hot}))"}
    hot = {
        side: f"(SELECT * FROM {tables[side]} WHERE {is_hot})",
        other: f"(SELECT * FROM {tables[other]} {f'WHERE {is_match}' if matching else 'LIMIT 0'})",
    }
    hint = f"BROADCAST({other[0]})" if matching else ""
    return Snippet(
        pyspark=pyspark, sql=join.sql(join.select(cold), "UNION ALL", join.select(hot, hint))
    )


def salt(problem: Problem, join: JoinStep) -> Fix | None:
    if _only_keys_matter(join):
        return None
    title = tr("Salt only {hot}", hot=_hot(problem))
    effect = tr(
        "skew_join finds the hot values, and cuts each into pieces of a usual partition's size."
    )
    if problem.values:
        hottest = problem.values[0]
        rows, piece = show_count(hottest.rows), show_count(hottest.rows / hottest.factor)
        effect = tr(
            "The hottest value's {rows} rows become {factor} pieces of about {piece}.",
            rows=rows,
            factor=hottest.factor,
            piece=piece,
        )
    risk = tr("The other side's matching rows are copied once for each piece.")
    written = _salted(join, problem.values)
    if written.get("sql"):
        in_sql = tr(
            "In SQL the salt is a hash of the row, so identical rows stay together, and map "
            "columns must be left out of it."
        )
        risk = joined([risk, in_sql])
    factor = problem.values[0].factor if problem.values else problem.partitions
    passes = _passes_of_helper(problem.values) + (0 if join.can_split else _ISOLATING_PASSES)
    pieces = hashed_pieces(factor, problem.partitions)
    saved = saving(problem, pieces, shuffles=int(problem.is_bucketed), passes=passes)
    return Fix("salt", join_title(problem, title), effect, risk, seconds_saved=saved, **written)


def salt_stream(problem: Problem, join: JoinStep) -> Fix:
    """A stream can be neither profiled nor sorted, so skew_join cannot serve it."""
    title, factor = tr("Salt every value of {key}", key=problem.key), _STREAM_SALTS
    if problem.values:
        title, factor = tr("Salt only {hot}", hot=_hot(problem)), problem.values[0].factor
    return Fix(
        "salt",
        join_title(problem, title),
        tr("A hash of the row cuts a hot key's rows and state into pieces."),
        tr(
            "The other side's rows, and its state, are copied once for each piece. A join of two "
            "streams needs a new checkpoint when its keys change."
        ),
        pyspark=_salted_by_hash(join, problem.values) if join.can_write else None,
        seconds_saved=saving(problem, hashed_pieces(factor, problem.partitions), shuffles=1),
    )


def _salted(join: JoinStep, values: Sequence[HotKey]) -> Snippet:
    pyspark = _skew_join(join, "salt" if join.can_split else "isolate", values)
    if not (values and join.can_split and join.can_write):
        return Snippet(pyspark=pyspark)
    salt, copies = _salts(join, values)
    columns = {join.side: f"{salt} AS skew_salt", join.other_side: f"{copies} AS skew_copy"}
    sql = join.sql(join.select_with_columns(columns, join.on + _SAME_SALT))
    return Snippet(pyspark=pyspark or _salted_by_hash(join, values), sql=sql)


def _salted_by_hash(join: JoinStep, values: Sequence[HotKey]) -> str:
    """PySpark with no helper, so for a stream too."""
    side, other, names = join.side, join.other_side, join.shared_names
    salt, copies = _salts(join, values)
    on = python([*names, "skew_salt"]) if names else f"F.expr({python(join.on + _SAME_SALT)})"
    added = ['"skew_salt"'] if names else ['"skew_salt"', '"skew_copy"']
    return join.pyspark(
        ALIASES,
        f"{side} = {side}.withColumn({added[0]}, F.expr({python(salt)}))",
        f"{other} = {other}.withColumn({added[-1]}, F.expr({python(copies)}))",
        f"on = {on}",
        f"result = {join.python_join()}.drop({', '.join(added)})",
    )


def _salts(join: JoinStep, values: Sequence[HotKey]) -> tuple[str, str]:
    """SQL for a skewed row's salt, and for every salt that a row of the other side must meet.

    With no values, every key is salted.
    """

    def factor(side: Side, hot_values: Sequence[HotKey]) -> str:
        keys, usual = join.input(side).key_sql(side[0]), 1 if values else _STREAM_SALTS
        cases = " ".join(f"WHEN {matches(keys, hot)} THEN {hot.factor}" for hot in hot_values)
        return f"CASE {cases} ELSE {usual} END" if cases else str(usual)

    return (
        f"int(pmod(xxhash64({join.side[0]}.*), {factor(join.side, values)}))",
        f"explode(sequence(0, {factor(join.other_side, _matchable(values))} - 1))",
    )


def _skew_join(join: JoinStep, strategy: str, values: Sequence[HotKey]) -> str | None:
    """A call of the helper, which finds the hot values itself when none are given."""
    if not (join.can_write and join.left.keys) or (join.condition and join.how != "inner"):
        return None
    on = join.shared_names or dict(zip(join.left.keys, join.right.keys, strict=True))
    if len(on) < len(join.left.keys):
        return None  # one column is compared with two, which a mapping cannot say
    arguments = [*map(python, (on, join.how, strategy)), f"side={python(join.side)}"]
    if listed := python_values(values):
        factors = {
            v: hot.factor for v, hot in zip(listed, values, strict=True) if hot.kind != "null"
        }
        arguments.append(
            f"hot_keys={python(list(factors) if strategy == 'broadcast_hot' else factors)}"
        )
    call = python_call("skew_join", "left", "right", *arguments)
    return join.pyspark(
        ALIASES if join.is_sided else None,
        f"result = {call}" + (f".where({python(join.condition)})" if join.condition else ""),
        imports="from airflow_skew.remedies import skew_join",
    )


def spread_streamed_side(problem: Problem, join: JoinStep) -> Fix:
    """A broadcast join explodes in whichever task happens to read the hot rows."""
    count = even_partitions(problem)
    title = tr(
        "Deal the {side} side to {count} tasks before the join",
        side=side_name(join.side),
        count=count,
    )
    effect = tr("The same rows come out, but every task makes its share of them.")
    risk = tr("That side is shuffled.")
    written = join.repartitioned(count)
    saved = saving(problem, count, tasks=count, shuffles=1)
    return Fix(
        "repartition", join_title(problem, title), effect, risk, seconds_saved=saved, **written
    )


def distinct_keys(problem: Problem, join: JoinStep) -> Fix | None:
    """A semi or anti join asks only whether a key is on the right, not how often."""
    if not _only_keys_matter(join):
        return None
    columns = dict.fromkeys(name for key in join.right.keys for name in columns_in(key))
    written = join.rewritten(
        "right",
        frame=f"{{}}.selectExpr({', '.join(map(python, columns))}).distinct()",
        rows=f"(SELECT DISTINCT {', '.join(columns)} FROM {{}})",
    )
    return Fix(
        "distinct_keys",
        join_title(problem, tr("Drop the repeats of {key} on the right", key=problem.key)),
        tr("Repeats are dropped before the shuffle, and the join needs only one of each."),
        tr("One more aggregation."),
        seconds_saved=saving_in_place(problem, shuffles=1),
        **(Snippet() if join.condition else written),
    )


def filter_first(problem: Problem, join: JoinStep) -> Fix | None:
    place = problem.place
    condition, side = place.late_filter, place.late_filter_side
    if condition is None or side is None or not can_paste(place, condition):
        return None
    # Rows that fail the filter would come back as unmatched, padded with NULLs.
    padded = join.how == "full" or (join.how in ("left", "right") and join.how != side)
    if padded and side != join.side:
        return None
    written = join.rewritten(
        side,
        frame=f"{{}}.where({python(condition)})",
        rows=f"(SELECT * FROM {{}} WHERE {condition})",
    )
    risk = tr("The filter must give the same answer each time.")
    if padded:
        risk = tr(
            "In this outer join, rows whose matches all fail the filter now come out unmatched."
        )
    title = join_title(problem, tr("Filter on {condition} before the join", condition=condition))
    effect = tr("The filter drops most of the join's output, so those rows need not be shuffled.")
    hive = {"hive.optimize.ppd": "true"}
    return Fix(
        "filter_first", title, effect, risk, hive_conf=hive, changes_result=padded, **written
    )


def refresh_statistics(problem: Problem, join: JoinStep) -> Fix | None:
    """A filter or another join follows, which Spark could run first if it knew the sizes."""
    place = problem.place
    later = problem.later_steps
    tables = [source for part in place.inputs for source in part.sources if is_table(source)]
    if not tables or not (place.late_filter or any(name.endswith("Join") for name in later)):
        return None
    conf = {"spark.sql.cbo.enabled": "true", "spark.sql.cbo.joinReorder.enabled": "true"}
    analyze = [
        f"ANALYZE TABLE {t} COMPUTE STATISTICS FOR ALL COLUMNS" for t in dict.fromkeys(tables)
    ]
    return Fix(
        "statistics",
        tr("Refresh statistics, so that Spark can reorder"),
        tr("Spark can run the most selective inner join first, and broadcast what is small."),
        tr("ANALYZE reads each table whole."),
        conf=conf,
        pyspark=lines(
            python_settings(conf), *(f"spark.sql({python(statement)})" for statement in analyze)
        ),
        sql=lines(sql_settings(conf), *(f"{statement};" for statement in analyze)),
        hive_conf={"hive.cbo.enable": "true"},
    )


def join_title(problem: Problem, title: Text) -> Text:
    """With what else a fix of the join needs or assumes."""
    if problem.finding.aqe == "user_repartition":
        title = tr("{title}, and remove the repartition before the join", title=title)
    if problem.operation is None:
        uncapitalised = replace(title, en=title.en[0].lower() + title.en[1:])
        title = tr("For a join: {title}", title=uncapitalised)
    return title


def side_name(side: Side) -> Text:
    return tr_in("side of a join", "left") if side == "left" else tr_in("side of a join", "right")


def _hot(problem: Problem) -> Text:
    if not problem.values:
        return tr("the hot values of {key}", key=problem.key)
    return tr("{key} = {values}", key=problem.key, values=show_values(problem.values))


def _matchable(values: Sequence[HotKey]) -> list[HotKey]:
    return [value for value in values if value.kind != "null"]


def _passes_of_helper(values: Sequence[HotKey]) -> int:
    """Given no values, skew_join profiles the keys and then counts the hot ones."""
    return 0 if values else 2


def _only_keys_matter(join: JoinStep) -> bool:
    return join.how in ("semi", "anti") and join.side == "right"


def _can_broadcast_matches(join: JoinStep) -> bool:
    return join.most_matches <= MAX_BROADCAST_MATCHES and not _only_keys_matter(join)


def _suspected_null(problem: Problem) -> tuple[HotKey, ...]:
    suspects = problem.finding.suspected_values
    if not suspects or kind_of(suspects[0]) != "null":
        return ()
    return (HotKey(None, (), "null", 0, 1),)
