"""The SQL engine on a real Trino and a real Thrift server, with no Java on the worker's PATH."""

import json
import re
from contextlib import closing
from threading import Timer

import pytest

from airflow_skew.keys.engines.sql import Queries
from airflow_skew.model import InputError, UnavailableError
from airflow_skew.model.options import key_check
from airflow_skew.provider.connections import get_connection
from airflow_skew.provider.runners import runner_for
from tests.platforms.recipes import recipe
from tests.platforms.servers import free_ports
from tests.platforms.sql_servers import thrift_server, trino_server
from tests.support.programs import eventually

SERVERS = {"trino": trino_server, "thrift": thrift_server}
# In both engines' SQL, once the names in braces are filled in.
WORDS = {
    "trino": {
        "q": '"',
        "text": "VARCHAR",
        "ids": "UNNEST(sequence(0, 9999)) t (id)",
        "using": "",
        "array": "ARRAY[1, 2]",
    },
    "thrift": {
        "q": "`",
        "text": "STRING",
        "ids": "range(10000)",
        "using": "USING parquet",
        "array": "array(1, 2)",
    },
}
EVENTS = """CREATE TABLE dw.events {using} AS SELECT
  IF(id % 100 < 35, 0, id) AS user_id,
  IF(id % 100 < 50, IF(id % 2 = 0, 'Oslo', 'OSLO'), concat('城', CAST(id AS {text}))) AS city,
  IF(id < 4000, NULL, CAST(id AS INT)) AS {q}order-id{q},
  IF(id < 1000, DATE '2025-02-28', DATE '2025-03-01') AS dt,
  id % 4 > 0 AS {q}select{q}
FROM {ids}"""
TYPED = {
    "CAST(7 AS SMALLINT)": ("smallint", 7),
    "CAST('NaN' AS DOUBLE)": ("double", "NaN"),
    "CAST(1.5 AS REAL)": ("float", 1.5),
    "TIMESTAMP '2025-03-01 10:00:00.120'": ("timestamp", "2025-03-01 10:00:00.12"),
    "X'00ff'": ("binary", "00FF"),
    "'{{ 6*7 }} %s'": ("string", "{{ 6*7 }} %s"),
}


def run_sql(sql):
    with closing(get_connection("warehouse").get_hook().get_conn()) as connection:
        cursor = connection.cursor()
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    """The engine's name. The connection `warehouse` reaches it."""
    name = request.param
    with (
        SERVERS[name](tmp_path_factory.mktemp(name)) as fields,
        pytest.MonkeyPatch.context() as env,
    ):
        env.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(fields))
        env.setenv("PATH", "")
        env.delenv("JAVA_HOME", raising=False)
        run_sql("CREATE SCHEMA dw")
        run_sql(EVENTS.format(**WORDS[name]))
        yield name


def measure(source, keys, **options):
    return (
        runner_for(None, sql_conn_id="warehouse").measure(key_check(source, keys, **options)).keys
    )


def test_the_recipe_fails_on_the_hot_key(server, run_dag):
    run = run_dag(recipe("SQL engines", {"counted_in_sql": server}))

    report = run.report("check")
    assert (run.state, report.status) == ("failed", "critical")
    assert [(k.engine, k.rows, k.top[0].value, k.top[0].rows) for k in report.keys] == [
        ("sql", 9000, 0, 3150),
        ("sql", 9000, [0, "Oslo"], 1620),
        ("sql", 9000, "oslo", 4500),
    ]


def test_odd_names_nulls_and_distinct_values_are_counted_exactly(server):
    keys = measure("DW.Events", ["order-id", "select", ["dt", "order-id"], "USER_ID"])

    assert [(k.types, k.top[0].value, k.head_share, k.null_share) for k in keys] == [
        (("int",), None, 0.4, 0.4),
        (("boolean",), True, 0.75, 0),
        (("date", "int"), ["2025-03-01", None], 0.3, 0.4),
        (("bigint",), 0, 0.35, 0),
    ]
    assert [key.distinct_values for key in keys] == [6001, 2, 6002, 6501]


def test_values_and_types_read_as_sparks_do(server):
    literals = [*TYPED, "CAST(1.1 AS DECIMAL(9, 2))", WORDS[server]["array"]]
    columns = ", ".join(f"{literal} AS c{n}" for n, literal in enumerate(literals))

    *plain, decimal, array = measure(f"SELECT {columns};", [f"c{n}" for n in range(len(literals))])

    assert [(key.types[0], key.top[0].value) for key in plain] == list(TYPED.values())
    assert (decimal.types[0][-3:], decimal.top[0].value) == (",2)", "1.10")
    assert not array.top[0].whole


def test_all_keys_share_one_scan(server):
    check = key_check("dw.events", ["user_id", "city"])
    queries = Queries(check, {"thrift": "spark"}.get(server, server))

    ((plan,),) = run_sql(f"EXPLAIN {queries.count([['user_id'], ['city']], 40)}")

    assert len(re.findall(r"FileScan |(?:Table|ScanFilter|Scan)(?:Scan|Project)\[", plan)) == 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("dw.evnts", {}, "could not count: .*evnts"),
        ("dw.events", {"where": "dtt = 1"}, "could not count: .*dtt"),
        ("dw.events", {"where": "CAST(city AS INT) = 1"}, "could not count: .*(Oslo|OSLO|城)"),
        ("dw.events", {"where": "city = s3cret", "mask_values": True}, r"could not count: \w+$"),
    ],
)
def test_what_the_server_refuses_is_bad_input_in_one_line(server, source, options, message):
    with pytest.raises(InputError, match=message) as told:
        measure(source, ["user_id"], **options)
    assert "\n" not in str(told.value)


def test_cancelling_stops_the_query_on_the_server(server):
    tables = ", ".join(f"dw.events t{n}" for n in range(4))
    endless = f"SELECT (t0.user_id + t1.user_id + t2.user_id + t3.user_id) % 7 AS k FROM {tables}"
    if server == "thrift":
        endless = "SELECT id % 7 AS k FROM range(0, 1000000000000000, 1, 2)"
    runner = runner_for(None, sql_conn_id="warehouse")
    Timer(5, runner.cancel).start()

    with pytest.raises(UnavailableError, match="cancelled"):
        runner.measure(key_check(endless, "k"))

    if server == "trino":
        running = "SELECT count(*) FROM system.runtime.queries WHERE state = 'RUNNING'"
        eventually(lambda: run_sql(running) == [[1]], seconds=30)
    else:  # the endless job held both of the server's cores
        assert run_sql("SELECT count(*) FROM dw.events") == [(10_000,)]


@pytest.mark.parametrize("conn_type", ["trino", "hiveserver2"])
def test_a_server_that_is_down_may_be_tried_again(add_connection, conn_type):
    add_connection(
        "warehouse", conn_type=conn_type, host="127.0.0.1", port=free_ports(1)[0], login="a"
    )
    with pytest.raises(UnavailableError, match="the connection 'warehouse' could not count"):
        measure("dw.events", ["user_id"])
