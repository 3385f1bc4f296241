"""Review the places where settings are kept."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

from airflow_skew.lint.conf.rules import judge_settings
from airflow_skew.lint.conf.settings import Setting, Settings, parse_version
from airflow_skew.lint.conf.shell import read_commands
from airflow_skew.lint.review import Notice
from airflow_skew.lint.source import SourceFile
from airflow_skew.model import InputError
from airflow_skew.model.run import Run
from airflow_skew.spark.settings import EVENT_LOG
from airflow_skew.spark.versions import AQE_ON_BY_DEFAULT_SINCE, NEWEST, Version

_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".ksh")
# A # or ! starts a comment only at the start of a line; after a value it is part of the value.
_PROPERTY = re.compile(
    r"^[ \t\f]*(?P<key>[^\s#!=:][^\s=:]*)[ \t\f]*[=:]?(?P<value>(?:\\ ?\n|\\.|[^\n])*)", re.M
)
# Text from a web page or a word processor has marks that only look like a space, a quote or "--".
_PASTED = re.compile(
    r"""(?:^\s*|(?:conf|-c)[ =]?)  # where a setting starts
        (?:[\xa0\u200b\u3000\u2018\u201c](?=spark\.) | spark\.[\w.]+[\xa0\u200b\u3000])
    | [\u2013\u2014](?=-?conf\b)""",
    re.X,
)


def read_properties(file: SourceFile) -> dict[str, Setting]:
    """spark-defaults.conf, which Spark reads as Java properties. The last of two values wins."""
    return {
        found["key"]: Setting(re.sub(r"\\ ?\n[ \t]*", "", found["value"]), found.start("key"))
        for found in _PROPERTY.finditer(file.plain)
    }


def review_conf_file(
    file: SourceFile,
    *,
    rules: Collection[str],
    version: Version = NEWEST,
    defaults: Mapping[str, Setting] | None = None,
) -> list[Notice]:
    _refuse_pasted_marks(file)
    notices = [
        file.notice(finding, offset)
        for settings in _jobs_in(file, version, defaults)
        for offset, finding in judge_settings(settings, rules)
        if not any(file.silences(finding.cause, at) for at in (offset, settings.offset) if at >= 0)
    ]
    return sorted(notices, key=lambda notice: (notice.line, notice.column))


def review_run(run: Run, name: str, *, rules: Collection[str]) -> list[Notice]:
    """The settings that the application started with, and those that its queries changed."""
    if not run.conf:
        raise InputError(f"{name} has no environment event, so its settings are not known")
    version = parse_version(run.application.spark_version)
    if any(key.startswith("spark.databricks.") for key in run.conf):
        # Databricks had AQE on by default from its first Spark 3 runtime.
        version = max(version, AQE_ON_BY_DEFAULT_SINCE)
    changes = {tuple(execution.conf.items()): None for execution in run.executions.values()}
    notices = {}
    for changed in changes or [()]:
        conf = {**run.conf, **dict(changed), EVENT_LOG: "true"}
        settings = Settings({key: Setting(text) for key, text in conf.items()}, version=version)
        for _, finding in judge_settings(settings, rules):
            notices[finding.summary] = Notice(finding, name)
    return list(notices.values())


def _refuse_pasted_marks(file: SourceFile) -> None:
    """Spark would not get the setting that the file seems to hold."""
    for number, line in enumerate(file.plain.split("\n"), start=1):
        if found := _PASTED.search(re.sub(r"#.*|^\s*!.*", "", line)):
            mark = unicodedata.name(found[0][-1]).lower()
            raise InputError(
                f"{file.name}:{number} has a pasted {mark} beside a setting, which hides it from "
                "Spark: type a plain space, quote or -- in its place"
            )


def _jobs_in(
    file: SourceFile, version: Version, defaults: Mapping[str, Setting] | None
) -> list[Settings]:
    is_script = file.name.lower().endswith(_SHELL_SUFFIXES) or file.plain.lstrip().startswith("#!")
    commands, properties = list(read_commands(file, version, defaults)), read_properties(file)
    sets_spark = any(key.startswith("spark.") for key in properties)
    if is_script or (commands and not sets_spark):
        return commands
    if not (sets_spark or Path(file.name).name.startswith("spark-defaults")):
        raise InputError(
            f"{file.name} has no spark.* setting and no spark-submit command: expected a "
            "properties file, a shell script or an event log"
        )
    return [Settings(properties, {}, version, offset=-1)]
