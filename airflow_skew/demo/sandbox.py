"""An Airflow home, a Spark and a chat robot of their own, which leave the user's untouched."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

from airflow_skew.history import HistoryStore
from airflow_skew.model import Report, SkewError

_EXAMPLES = Path(__file__).parent / "examples"
_DAG_ID = "orders_pipeline"
_LOG_TAIL = 25
SLOTS = 32
_ORDERS, _USERS = 40_000, 10_000
_HUNK = re.compile(r"@@ -(\d+)")
# The limits shrink with the data, so that a small job is planned as a real one is.
_SPARK_DEFAULTS = """
spark.driver.bindAddress 127.0.0.1
spark.driver.host 127.0.0.1
spark.driver.memory 2g
spark.ui.enabled false
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m
spark.buffer.pageSize 1m
spark.shuffle.sort.bypassMergeThreshold 0
spark.sql.adaptive.coalescePartitions.enabled false
spark.sql.autoBroadcastJoinThreshold 10k
spark.sql.shuffle.partitions 64
spark.example.waitMs 20
"""


class Sandbox:
    def __init__(self, folder: Path, robot_url: str) -> None:
        self._folder, self.data = folder, folder / "data"
        shutil.copytree(_EXAMPLES / "jobs", folder / "dags" / "jobs")
        for name in (f"{_DAG_ID}.py", ".airflowignore"):
            shutil.copy(_EXAMPLES / name, folder / "dags")
        (folder / "spark-defaults.conf").write_text(_SPARK_DEFAULTS)
        foreign = ("AIRFLOW", "SPARK_", "PYSPARK_", "HADOOP_", "YARN_", "SKEW_", "OPENLINEAGE")
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | {
            "PATH": os.pathsep.join((sysconfig.get_path("scripts"), os.environ.get("PATH", ""))),
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__SKEW__HISTORY_LOCATION": str(folder / "history"),
            "AIRFLOW_VAR_SKEW_EXAMPLE_DIR": str(self.data),
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps(
                {"conn_type": "spark", "host": f"local[{SLOTS}]"}
            ),
            "AIRFLOW_CONN_ONCALL": json.dumps(
                {"conn_type": "http", "host": robot_url, "password": "demo-token"}
            ),
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_CONF_DIR": str(folder),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def prepare(self) -> None:
        self._run("-m", "airflow", "db", "migrate")
        self._run("dags/jobs/make_tables.py", str(self.data), str(_ORDERS), str(_USERS))

    def run_dag(self) -> tuple[Report, Report]:
        """The check's report and the sensor's."""
        self._run("-m", "airflow", "dags", "test", _DAG_ID)
        reports = HistoryStore(str(self._folder / "history")).reports(since=date.min)
        latest = {report.kind: report for report in reports}
        return latest["keys"], latest["stages"]

    def apply(self, patch: str) -> None:
        """As `git apply` would, which the demo cannot count on. The patch is of one job's file."""
        _, target, *lines = patch.splitlines(keepends=True)
        job = self._folder / "dags" / "jobs" / target.strip().removeprefix("+++ b/")
        old, new, position = job.read_text().splitlines(keepends=True), [], 0
        for line in lines:
            if hunk := _HUNK.match(line):
                new += old[position : int(hunk[1]) - 1]
                position = int(hunk[1]) - 1
            else:
                new += [] if line.startswith("-") else [line[1:]]
                position += not line.startswith("+")
        job.write_text("".join(new + old[position:]))

    def job_result(self) -> str:
        return "".join(part.read_text() for part in self._folder.glob("data/totals/part-*")).strip()

    def _run(self, *arguments: str) -> None:
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=self._folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        with (self._folder / "demo.log").open("a", encoding="utf-8") as log:
            log.write(done.stdout)
        if done.returncode:
            tail = "\n".join(done.stdout.splitlines()[-_LOG_TAIL:])
            raise SkewError(f"`{' '.join(arguments)}` failed; --keep DIR keeps its log:\n{tail}")


@contextmanager
def chat_robot(messages: list[str]) -> Iterator[str]:
    """A stand-in for DingTalk on loopback. Yields its URL, and keeps each message's text."""

    class Robot(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            messages.append(json.loads(body)["markdown"]["text"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"errcode": 0}')

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Robot) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
