"""`SQLExecuteQueryOperator` on a Spark Thrift or Kyuubi server, which many tasks share."""

from __future__ import annotations

import re
from contextlib import closing
from typing import Any

from airflow_skew.provider.launchers import AddTags, Launcher

# SET has no quoting that every version reads alike, and it expands ${...}. The digest always fits.
_PLAIN = re.compile(r"[\w.~:+@,-]+")


class ThriftQuery(Launcher):
    may_share = True
    is_always_spark = False  # so it is tagged only when a sensor names it

    def tag(self, task: Any, add_tags: AddTags) -> None:
        """On the connection, since more statements in `sql` would change what the task returns."""
        hook = task.get_db_hook()  # the operator keeps it
        connect = hook.get_conn
        tags = {name: value for name, value in add_tags(None).items() if _PLAIN.fullmatch(value)}

        def connect_and_tag(*args: Any, **kwargs: Any) -> Any:
            connection = connect(*args, **kwargs)
            with closing(connection.cursor()) as cursor:
                for name, value in tags.items():
                    cursor.execute(f"SET {name}={value}")
            return connection

        if hook.conn_type in ("hiveserver2", "jdbc"):
            hook.get_conn = connect_and_tag
