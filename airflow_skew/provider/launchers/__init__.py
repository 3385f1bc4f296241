"""The ways in which a task starts Spark work: how to tag that work, and what became of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from airflow_skew.provider.log_location import TaskApplication

# By name, so that parsing a DAG imports neither the operators nor the launchers it does not use.
LAUNCHERS = {
    "SparkSubmitOperator": "spark:SparkSubmit",
    "SparkJDBCOperator": "spark:SparkJdbc",
    "SparkPipelinesOperator": "spark:SparkPipelines",
    "SparkSqlOperator": "spark:SparkSql",
    "PySparkOperator": "spark:PySpark",
    "_PySparkDecoratedOperator": "spark:PySpark",  # older providers do not derive it from the above
    "LivyOperator": "livy:Livy",
    "SparkKubernetesOperator": "kubernetes:SparkKubernetes",
    "EmrAddStepsOperator": "emr:EmrSteps",
    "EmrServerlessStartJobOperator": "emr:EmrServerless",
    "DataprocSubmitJobOperator": "dataproc:DataprocJob",
    "DataprocCreateBatchOperator": "dataproc:DataprocBatch",
    "DatabricksSubmitRunOperator": "databricks:DatabricksRun",
    "DatabricksRunNowOperator": "databricks:DatabricksRun",
    "SQLExecuteQueryOperator": "thrift:ThriftQuery",
}

# Takes a task's own settings, or None, and returns a new dict that has the tags too.
AddTags = Callable[[Any], dict[str, Any]]
PullXCom = Callable[[str], Any]  # by key
JobState = Literal["running", "succeeded", "failed"]


class LaunchedJob(NamedTuple):
    application: TaskApplication
    state: JobState | None = None  # None: the launcher's service was not asked
    ended: datetime | None = None


class Launcher:
    """`tag` and `arguments` run in the Spark task, before it executes; the rest in a sensor.

    A task's attributes are often shared through `default_args`, so they are replaced, not changed.
    """

    may_share = False  # its queries may run in an application that serves other tasks too
    is_always_spark = True

    def tag(self, task: Any, add_tags: AddTags) -> None:
        """Put the tags where they become Spark settings."""

    def script(self, task: Any) -> str | None:
        """The path or URL of the job's main file."""
        return None

    def reattaches(self, task: Any) -> bool:
        """Whether a retry may go on with the job of an earlier try."""
        return False

    def arguments(self, task: Any) -> dict[str, Any]:
        """What `jobs` needs of the rendered task. It goes through XCom, so never a secret."""
        return {}

    def ids(self, pull: PullXCom) -> dict[str, Any]:
        """More arguments for `jobs`, from the ended task's own XComs."""
        return {}

    def jobs(self, application: TaskApplication, arguments: Mapping[str, Any]) -> list[LaunchedJob]:
        """What the ended task has started. `application` is the one that has the task's tags."""
        return [LaunchedJob(application)]


class ConfLauncher(Launcher):
    """An operator that takes Spark's settings as one argument, which the policy can review."""

    argument = "conf"  # its name in the constructor, and so in a mapped task
    attribute: tuple[str, ...] = ("conf",)  # where the operator keeps it

    def as_mapping(self, conf: Any) -> Any:
        return conf

    def tag(self, task: Any, add_tags: AddTags) -> None:
        name, *path = self.attribute
        tagged = edited(getattr(task, name), path, lambda conf: add_tags(self.as_mapping(conf)))
        setattr(task, name, tagged)


def launcher_name(operator_class: type) -> str | None:
    """The key in `LAUNCHERS` of this class, or of the nearest one that it derives from."""
    names = (base.__name__ for base in operator_class.__mro__)
    return next((name for name in names if name in LAUNCHERS), None)


@cache
def launcher_named(name: str) -> Launcher:
    return resolve_name(f"{__name__}.{LAUNCHERS[name]}")()


def launcher_of(operator_class: type) -> Launcher | None:
    name = launcher_name(operator_class)
    return launcher_named(name) if name else None


def edited(tree: Any, path: Sequence[str], edit: Callable[[Any], Any]) -> Any:
    """A copy of nested mappings with the value at `path` edited. Missing levels are added."""
    if not path:
        return edit(tree)
    tree = tree or {}
    return {**tree, path[0]: edited(tree.get(path[0]), path[1:], edit)}


def job_state(state: str, *, succeeded: str, failed: Sequence[str]) -> JobState:
    return "succeeded" if state == succeeded else "failed" if state in failed else "running"
