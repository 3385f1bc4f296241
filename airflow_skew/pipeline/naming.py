"""Name the values behind a run's hot keys, from an upstream check or from the data itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_skew.model import Finding, KeyProfile, Report, SkewError, StageProfile
from airflow_skew.model.check import Key, KeyCheck
from airflow_skew.model.text import Text, tr
from airflow_skew.rules import naming
from airflow_skew.rules.causes import STAGE_CAUSES
from airflow_skew.rules.plan_masking import mask_key
from airflow_skew.spark.joins import SIDES
from airflow_skew.stages.lineage import Lineage, trace_key
from airflow_skew.stages.plans.nodes import join_condition_of
from airflow_skew.stages.plans.stage_plan import PlansByStage, StagePlan

if TYPE_CHECKING:
    from airflow_skew.keys.engines import Engine

_MAX_SCANS = 8

_NO_MATCH = tr(
    "no value in the source explains the hot task, so the job makes it or the data has changed"
)


class _Profiles:
    """Key profiles for a lineage: those already made first, and then one scan."""

    def __init__(self, upstream: Sequence[Report], runner: Engine | None, masked: bool) -> None:
        sides = [side for r in upstream if r.join for side in (r.join.left, r.join.right)]
        self._known = [*(profile for report in upstream for profile in report.keys), *sides]
        self._runner, self._masked = runner, masked
        self._scans: dict[str, KeyProfile | Text] = {}

    def candidates(self, branches: Sequence[Lineage]) -> Iterator[tuple[KeyProfile, Lineage]]:
        if len(branches) == 1:
            yield from ((p, branches[0]) for p in self._known if _is_of(p, branches[0]))
        yield self.of_all(branches)

    def of_all(self, branches: Sequence[Lineage]) -> tuple[KeyProfile, Lineage]:
        """Those of a union's branches that can be counted: a hash can confirm without the rest."""
        counted, errors = [], []
        for branch in branches:
            known = (p for p in self._known if _is_of(p, branch))
            alike = next((p for p in known if naming.has_same_filters(p, branch)), None)
            try:
                # A lone source's upstream check has been tried, and may be out of date.
                profile = alike if alike and len(branches) > 1 else self._scanned(branch)
                counted.append((profile, branch))
            except SkewError as error:
                errors.append(error)
        if not counted:
            raise errors[0]
        lineage = naming.whole_lineage([branch for _, branch in counted])
        profile = naming.of_union([profile for profile, _ in counted])
        return profile, replace(lineage, complete=lineage.complete and not errors)

    def _scanned(self, lineage: Lineage) -> KeyProfile:
        # "repartition" asks for a forecast, which reads every file. A sample of the files could
        # miss a value that has a few percent of the rows.
        keys = (Key(lineage.columns, max_head_share=1.0),)
        check = KeyCheck(lineage.source, keys, seed=0, operation="repartition")
        if repr(check) not in self._scans:
            self._scans[repr(check)] = self._scan(check)
        if isinstance(result := self._scans[repr(check)], Text):
            raise SkewError(result)
        return result

    def _scan(self, check: KeyCheck) -> KeyProfile | Text:
        if self._runner is None:
            return tr("the data was not read (--name-keys, name_keys=True)")
        if len(self._scans) >= _MAX_SCANS:
            return tr("only the costliest stages' data is read")
        try:
            return replace(self._runner.measure(check).keys[0], forecast=None)
        except SkewError as error:  # the diagnosis stands without the name
            cause = type(error).__name__ if self._masked else error  # Spark quotes the data
            return tr("the data could not be read: {cause}", cause=cause)


def name_keys(
    report: Report, plans: PlansByStage, upstream: Sequence[Report], runner: Engine | None
) -> Report:
    profiles = _Profiles(upstream, runner, report.masked)
    findings = []
    keys: dict[tuple[str, str], KeyProfile] = {}
    for finding in report.findings:
        stage, profile = report.stage_of(finding), None
        cause = STAGE_CAUSES.get(finding.cause)
        if stage and cause and cause.has_hot_values:
            plan = plans[stage.stage_id, stage.attempt]
            finding, profile = _named(finding, stage, plan, profiles, report.masked)
        findings.append(finding)
        if profile:
            keys.setdefault((profile.source, profile.key), profile)
    return replace(report, findings=tuple(findings), keys=tuple(keys.values()))


def _named(
    finding: Finding, stage: StageProfile, plan: StagePlan, profiles: _Profiles, masked: bool
) -> tuple[Finding, KeyProfile | None]:
    on_both_sides = STAGE_CAUSES[finding.cause].key == "join"
    fed = plan.side_keys("left") if on_both_sides else plan.hot_keys()
    if fed is None or (on_both_sides and not fed[1]):
        no_plan = tr("the stage has no SQL plan to trace the key in")
        reason = tr("the join has no equal keys") if fed else no_plan
        return replace(finding, key_note=naming.not_named(reason)), None
    load, branches = naming.load_of(plan, stage), []
    try:
        branches = trace_key(*fed, plan.text)
        if on_both_sides:
            return _named_pair(finding, plan, profiles, load, masked)
        for profile, lineage in profiles.candidates(branches):
            if values := naming.confirmed_values(profile, lineage, load):
                shown = _shown(profile, finding, lineage, masked)
                values = [shown.top[profile.top.index(value)] for value in values]
                return naming.named(finding, shown, values), shown
        reason = _NO_MATCH
    except SkewError as error:
        reason = error.text
    return naming.unnamed(finding, reason, branches, load, mask_values=masked), None


def _named_pair(
    finding: Finding, plan: StagePlan, profiles: _Profiles, load: naming.ShuffleLoad, masked: bool
) -> tuple[Finding, KeyProfile]:
    """The value that is frequent on both sides of a join."""
    sides = [trace_key(*fed, plan.text) for side in SIDES if (fed := plan.side_keys(side))]
    if len(sides) < 2 or plan.operator is None:
        raise SkewError(_NO_MATCH)
    (left, lineage), (right, _) = map(profiles.of_all, sides)
    most_rows = max(plan.rows_by_task(plan.operator) or (), default=0)
    pair = naming.exploding_value(left, right, most_rows)
    if pair is None and join_condition_of(plan.operator.node):
        pair = naming.compared_value(left, right, load)
    if pair is None:
        raise SkewError(_NO_MATCH)
    shown = _shown(left, finding, lineage, masked)
    value = shown.top[left.top.index(pair[0])]
    return naming.named_pair(finding, shown, value, pair[1]), shown


def _shown(profile: KeyProfile, finding: Finding, lineage: Lineage, masked: bool) -> KeyProfile:
    if lineage.renamed and finding.columns:
        profile = replace(profile, key=", ".join(finding.columns))
    return mask_key(profile) if masked else profile


def _is_of(profile: KeyProfile, lineage: Lineage) -> bool:
    def plain(text: str) -> str:
        return text.replace("`", "").replace(" ", "").lower().replace("try_cast(", "cast(")

    # A plan spells a source in full: file:/data/events, or spark_catalog.default.events.
    read = plain(lineage.source.name).replace("///", "/").rstrip("/")
    checked = plain(profile.source).replace("///", "/").removeprefix("spark_catalog.").rstrip("/")
    endings = () if checked.isidentifier() else (f":{checked}", "/" + checked.removeprefix("./"))
    same_source = read in (checked, f"default.{checked}") or read.endswith(endings)
    return (
        same_source
        and not lineage.source.generators
        and list(map(plain, profile.columns)) == list(map(plain, lineage.columns))
    )
