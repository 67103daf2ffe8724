"""Collects what Compare shows about some runs, and writes it as one file."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from ppo_core.spec.config import SETTINGS
from ppo_server.analysis.bands import compute_bands
from ppo_server.analysis.comparison import compare_runs
from ppo_server.analysis.metric_catalog import build_catalog
from ppo_server.analysis.outcomes import OutcomeReader
from ppo_server.analysis.series import SeriesReader
from ppo_server.errors import LimitExceededError
from ppo_server.exports.recipe import write_recipe
from ppo_server.reports.page_bundle import bundle_report
from ppo_server.reports.redaction import Redactor
from ppo_server.reports.summary_table import encode_summary
from ppo_server.schemas.charts import BandsRequest
from ppo_server.schemas.comparison import CompareRequest, Comparison
from ppo_server.schemas.metrics import MetricInfo
from ppo_server.schemas.reports import Report, ReportOptions, ReportRun
from ppo_server.schemas.runs import Run

MAX_REPORT_RUNS = 500
MAX_CHARTS = 24
MAX_POINTS_PER_CHART = 20_000
_RESULT_KEYS = ("episode_return", "success_rate", "eval_return", "eval_success_rate")
_DIAGNOSTIC_KEYS = (
    *("clip_fraction", "approx_kl", "entropy", "explained_variance"),
    *("value_loss", "grad_norm", "episode_length"),
)


class ReportWriter:
    def __init__(self, outcomes: OutcomeReader, series: SeriesReader) -> None:
        self._outcomes = outcomes
        self._series = series

    async def write_summary(self, runs: Sequence[Run], options: ReportOptions) -> bytes:
        """Returns the comparison's table as CSV."""
        return encode_summary(await self._compare(runs, options))

    async def write_html(
        self, runs: Sequence[Run], options: ReportOptions, secrets: Iterable[str]
    ) -> bytes:
        """Returns a self-contained page, without `secrets` or local paths.

        Raises:
            LimitExceededError: There are more than MAX_REPORT_RUNS runs.
        """
        if len(runs) > MAX_REPORT_RUNS:
            raise LimitExceededError(
                f"A report holds at most {MAX_REPORT_RUNS} runs; got {len(runs)}."
                " Select fewer, or export the summary."
            )
        comparison = await self._compare(runs, options)
        metrics = _list_chart_metrics(runs, comparison.metric)
        request = BandsRequest(
            runs=[],
            keys=[metric.key for metric in metrics[:MAX_CHARTS]],
            points=min(300, MAX_POINTS_PER_CHART // len(runs)),
            **options.model_dump(include={"x", "smoothing", "statistic"}),
        )
        marks_request = request.model_copy(update={"keys": []})
        aggregated_ids = {
            member.id for group in comparison.groups if group.seeds > 1 for member in group.runs
        }
        series = [
            await self._series.read_run_series(
                run, marks_request if run.id in aggregated_ids else request
            )
            for run in runs
        ]
        report = Report(
            title=", ".join(dict.fromkeys(run.env for run in runs if run.env)) or "Comparison",
            created_at=datetime.now(UTC),
            version=version("pposcope"),
            options=options,
            comparison=comparison,
            settings={name: SETTINGS[name] for name in comparison.differing if name in SETTINGS},
            runs=await asyncio.to_thread(lambda: [_describe_run(run) for run in runs]),
            charts=metrics[:MAX_CHARTS],
            omitted_chart_count=len(metrics[MAX_CHARTS:]),
            series=series,
            bands=await compute_bands(self._series, runs, request),
        )
        return await asyncio.to_thread(_encode_report, report, Redactor(secrets))

    async def _compare(self, runs: Sequence[Run], options: ReportOptions) -> Comparison:
        fields = options.model_dump(include=set(CompareRequest.model_fields))
        return await compare_runs(self._outcomes, runs, CompareRequest(runs=[], **fields))


def _list_chart_metrics(runs: Sequence[Run], ranked: MetricInfo) -> list[MetricInfo]:
    """Returns the ranking metric, then the recorded results, diagnostics and task metrics."""
    catalog = build_catalog(runs)
    metrics = {metric.key: metric for metric in (*catalog.metrics, ranked)}
    keys = dict.fromkeys((ranked.key, *_RESULT_KEYS, *_DIAGNOSTIC_KEYS, *catalog.task_keys))
    return [metrics[key] for key in keys if key in metrics]


def _describe_run(run: Run) -> ReportRun:
    fields = run.model_dump(include=set(ReportRun.model_fields))
    return ReportRun(**fields, recipe=write_recipe(run) if run.config else None)


def _encode_report(report: Report, redactor: Redactor) -> bytes:
    return bundle_report(redactor.redact(report.model_dump(mode="json")))
