"""A `SparkApplication` of the Spark operator for Kubernetes. The task waits for its driver."""

from __future__ import annotations

from typing import Any

from airflow_skew.provider.launchers import AddTags, Launcher, edited


class SparkKubernetes(Launcher):
    def tag(self, task: Any, add_tags: AddTags) -> None:
        # This reads `application_file` if there is one, which would outrank `template_spec`.
        manifest = task.manage_template_specs()
        task.template_spec = edited(manifest, ("spark", "spec", "sparkConf"), add_tags)
        task.application_file = None

    def script(self, task: Any) -> str | None:
        return str(task.template_spec["spark"]["spec"].get("mainApplicationFile"))

    def reattaches(self, task: Any) -> bool:
        return bool(task.reattach_on_restart)
