"""What Airflow learns about this provider. Every Airflow process imports it, so it is light."""

from typing import Any

from airflow_skew.version import __version__

CONNECTION_FORM = {
    "hidden-fields": ["schema", "port"],
    "relabeling": {"host": "URL", "password": "Password, or bearer token without a login"},
    "placeholders": {"host": "https://gateway.example.com/spark-history"},
}
# The connection's extras: label, description.
CONNECTION_FIELDS = {
    "verify": ("CA file", "Path of your own CA's certificate, or false to trust any server."),
    "timeout": ("Time-out", "Seconds of silence to put up with. Default: 60."),
    "retries": ("Retries", "How many times a failed request is tried again. Default: 3."),
    "backoff": ("Back-off", "Seconds before the first retry, doubling after that. Default: 1."),
}

# The options of the [skew] section: type, default, description.
_OPTIONS = {
    "event_log_dir": (
        "string",
        "",
        "Folder or fsspec URL of Spark's event logs, for sensors that name no place to look. "
        "Empty means the History Server of the connection spark_history_default.",
    ),
    "event_log_conn_id": (
        "string",
        "",
        "Connection (aws, webhdfs, databricks, ...) through which event_log_dir is read.",
    ),
    "history_location": (
        "string",
        "",
        "Folder or fsspec URL that keeps every report and the record of alerts sent. Empty means "
        "skew-history under the Airflow home. With several workers use storage that all share.",
    ),
    "history_location_conn_id": (
        "string",
        "",
        "Connection (aws, webhdfs, databricks, ...) through which history_location is reached.",
    ),
    "history_retention_days": (
        "integer",
        "90",
        "Reports made more than this many days ago are deleted. 0 keeps them for ever.",
    ),
    "history_timeout_seconds": (
        "float",
        "20",
        "How long a task waits for the history store before it carries on without it.",
    ),
    "pushgateway_conn_id": (
        "string",
        "",
        "Connection of a Prometheus Pushgateway to push metrics to: host is its URL, login and "
        "password are for basic authentication. Empty: push nothing. Needs the prometheus extra.",
    ),
    "lineage_namespace": (
        "string",
        "spark_catalog",
        "OpenLineage namespace of the tables that are checked by name, such as "
        "hive://metastore:9083. Paths name their own.",
    ),
    "policy_enabled": (
        "boolean",
        "False",
        "Review the settings of every Spark task when its DAG is parsed.",
    ),
    "policy_fail_on": (
        "string",
        "never",
        "never: only log a warning. critical or warning: reject a DAG file with a finding that "
        "serious.",
    ),
    "policy_ignore": ("string", "", "Names of check-conf rules to leave out, separated by commas."),
    "policy_spark_version": (
        "string",
        "",
        "The cluster's Spark version, which decides the defaults. Empty means the newest.",
    ),
    "policy_spark_defaults": (
        "string",
        "",
        "Path of the cluster's spark-defaults.conf, which each task's settings are laid over.",
    ),
    "policy_add_tags": (
        "boolean",
        "False",
        "Add spark_tags() to every Spark task, so that StageSkewSensor finds its application.",
    ),
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-skew",
        "name": "Spark skew",
        "description": "Finds Spark data skew, names the hot key and prescribes the fix",
        "versions": [__version__],
        "operators": _modules("operators.skew_check", "operators.skew_scan"),
        "sensors": _modules("sensors.stage_skew"),
        "hooks": _modules("hooks.skew", "hooks.spark_history"),
        "triggers": _modules("triggers.stage_skew"),
        "connection-types": [
            {
                "connection-type": "spark_history",
                "hook-class-name": "airflow_skew.hooks.spark_history.SparkHistoryHook",
                "hook-name": "Spark History Server",
                "ui-field-behaviour": CONNECTION_FORM,
                "conn-fields": {name: _field(*texts) for name, texts in CONNECTION_FIELDS.items()},
            }
        ],
        "notifications": [
            "airflow_skew.notifications.apprise.AppriseSkewNotifier",
            "airflow_skew.notifications.dingtalk.DingTalkSkewNotifier",
            "airflow_skew.notifications.slack.SlackSkewNotifier",
        ],
        "extra-links": [
            "airflow_skew.plugin.links.SkewReportLink",
            "airflow_skew.plugin.links.SparkStageLink",
        ],
        "config": {
            "skew": {
                "description": "Where airflow-skew looks, what it keeps and what it enforces.",
                "options": {name: _option(*fields) for name, fields in _OPTIONS.items()},
            }
        },
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    modules = [f"airflow_skew.{name}" for name in names]
    return [{"integration-name": "Spark skew", "python-modules": modules}]


def _field(label: str, description: str) -> dict[str, Any]:
    return {"label": label, "description": description, "schema": {"type": ["string", "null"]}}


def _option(kind: str, default: str, description: str) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": kind,
        "example": None,
        "default": default,
    }
