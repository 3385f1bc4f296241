"""Which expressions of a plan may be run again on their source, and as what SQL."""

from __future__ import annotations

import re
from collections.abc import Mapping

from airflow_skew.spark.quoting import quote_if_needed
from airflow_skew.stages.plans.expressions import NUMBER, Column, Expression

# A log is data, so it may call only these: built in, deterministic, and cheap for any argument.
# That leaves out reflect(), java_method(), UDFs, rand(), repeat() and sequence(). Each must also
# mean, as a plan prints it, what it meant in the job; a test holds every one to that.
_FUNCTIONS = frozenset(
    """
    abs ceil floor round pmod greatest least coalesce if isnan isnotnull isnull
    concat concat_ws contains endswith initcap instr length lower ltrim regexp_extract
    regexp_replace replace reverse rtrim split startswith substr substring substring_index
    translate trim upper get_json_object array crc32 hex md5 sha1 sha2
    date_add date_format date_sub date_trunc datediff dayofmonth dayofweek dayofyear from_unixtime
    convert_timezone day hour minute month quarter trunc weekofyear year
    """.split()  # noqa: SIM905 - a list would take a line a name
)
# Their arguments have one type, so beside a text column a bare 0 was the text '0'.
_TYPE_KEEPING = frozenset({"coalesce", "if", "isnotnull", "isnull"})
_CAST_TYPE = re.compile(r" as ([a-z_]+(?:\([0-9,]+\))?)\)")
PLAIN_TYPE = re.compile(r"(?!array|map|struct)[a-z_]+(\([0-9]+(,[0-9]+)?\))?")


def refused_functions(expression: Expression) -> list[str]:
    return sorted(expression.functions - _FUNCTIONS)


def source_sql(expression: Expression, types: Mapping[str, str], *, typed_by_job: bool) -> str:
    """`typed_by_job`: the files hold text, and the job's schema gave the columns their types."""
    all_text = (
        all(types.get(column.name) == "string" for column in expression.columns)
        and expression.functions <= _TYPE_KEEPING
        and not {"cast(", "try_cast("} & set(expression.parts)
    )

    def sql(part: str | Column) -> str:
        if isinstance(part, Column):
            kind = types.get(part.name, "string")
            is_typed = typed_by_job and kind != "string" and PLAIN_TYPE.fullmatch(kind)
            name = quote_if_needed(part.name)
            return f"try_cast({name} as {kind})" if is_typed else name
        if all_text and NUMBER.fullmatch(part):
            return f"'{part}'"
        if part == "NULL" and expression.functions == {"coalesce"}:
            return "'null'"  # the optimiser drops a real NULL from coalesce()
        # The job's cast did not fail; under this session's ANSI mode it might.
        return "try_cast(" if part == "cast(" else part

    return "".join(map(sql, expression.parts))


def result_type(expression: Expression, types: Mapping[str, str]) -> str | None:
    first, last = expression.parts[0], expression.parts[-1]
    if first in ("cast(", "try_cast(") and isinstance(last, str):
        cast = _CAST_TYPE.fullmatch(last)
        return cast[1] if cast else None
    kinds = {types.get(column.name) for column in expression.columns}
    is_plain = len(expression.parts) == 1 or expression.functions == {"coalesce"}
    return kinds.pop() if is_plain and len(kinds) == 1 else None
