"""The request and the response of a comparison."""

from typing import Literal

from pydantic import Field, FiniteFloat, JsonValue, computed_field

from ppo_server.schemas.base import Name, RequestModel, ResponseModel
from ppo_server.schemas.charts import RunIds, Statistic
from ppo_server.schemas.metrics import Direction, MetricInfo


class CompareRequest(RequestModel):
    runs: RunIds
    statistic: Statistic = "mean"
    metric: Name = "episode_return"
    """The scalar that groups are ranked and judged by: a declared one, or any that is recorded."""
    direction: Direction | None = None
    """By default `minimize` if its name suggests a loss, an error, a cost or a distance."""
    threshold: FiniteFloat | None = None
    """The metric's value to count steps to; by default, 90% of the way to the best group's."""
    pair: tuple[str, str] | None = None
    """A run from each of the two groups to judge; by default, of more than two, the best two."""


class Estimate(ResponseModel):
    value: float
    low: float | None
    """The 95% interval, which takes at least two seeds."""
    high: float | None


class Member(ResponseModel):
    id: str
    seed: str
    """The one that it started with, and after an arrow each that it was reseeded with."""
    independent: bool
    """False when it shares its seed with another member, and so is left out of the statistics."""
    final_return: float | None
    """Only a finished run has one."""
    final_value: float | None
    """The same for the comparison's metric."""


class GroupSummary(ResponseModel):
    """The statistics are taken over the group's finished, independent runs."""

    id: str
    """The id of its oldest run."""
    label: str
    env: str
    budget: int
    settings: dict[str, str]
    """Each setting that differs between the groups, in words that take in its retunes."""
    values: dict[str, JsonValue]
    """The last value of each of those."""
    runs: list[Member]
    seeds: int
    """Independent runs. Each of them is finished, unfinished, stopped or failed."""
    finished: int
    unfinished: int
    stopped: int
    failed: int
    final_return: Estimate | None
    final_success_rate: Estimate | None
    final_value: Estimate | None
    """Of the comparison's metric, as are the rank, the area and the threshold."""
    rank: int | None
    """1 is best, and equal values share a rank. Null unless it is comparable with the others."""
    notes: list[str]
    """Why it has no final value or no rank, and why its curve ends before the others."""
    area_under_curve: float | None
    """Divided by the steps, so that it is in the metric's unit."""
    threshold: float | None
    reached: int
    steps_to_threshold: float | None
    """The median, counting a run that never got there as slowest; null if that is such a run."""
    approx_kl: float | None
    clip_fraction: float | None
    training_time: float | None


class Verdict(ResponseModel):
    first: str
    second: str
    outcome: Literal[
        "first", "second", "no_clear_difference", "too_few_seeds", "unfinished", "not_comparable"
    ]
    conclusion: str
    caveats: list[str] = Field([])
    """Sentences that qualify the conclusion."""
    probability: Estimate | None = None
    """That a run of the first group ends with a better value than a run of the second."""
    leader: str | None = None
    """The id of the group whose runs win more often; the first group's in a tie."""
    leader_probability: Estimate | None = None
    """`probability` from the leader's side, so at least one half."""
    picked: bool = False
    """The two were picked as the best of more groups, which favours a lucky group."""
    missing_seeds: int = 0
    """How many runs POST /api/sweeps/more-seeds would start for these two groups."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The conclusion, followed by the caveats."""
        return " ".join([self.conclusion, *self.caveats])


class Comparison(ResponseModel):
    metric: MetricInfo
    groups: list[GroupSummary]
    differing: list[str]
    """The settings that differ between the groups, at the start or after a retune."""
    verdict: Verdict | None
    interval_note: str = (
        "The 95% intervals assume roughly normal results. A few seeds cannot show rare failures."
    )
    """To show beside the intervals."""
