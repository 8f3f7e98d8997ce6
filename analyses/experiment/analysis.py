"""The registered analysis of a declared experiment."""

from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.experiment.plan import ExperimentPlan
from ..results import ran_to_its_end
from .estimates import cells, item_effects, registered_tests, subgroups
from .result import ExperimentResult


def analyse(db: DuckDBPyConnection, plan: ExperimentPlan) -> ExperimentResult:
    trials, finished = frame(db, "SELECT * EXCLUDE (option_order, unit, seq) FROM trials"), ran_to_its_end(db)
    means, counts = cells(plan, trials)
    return ExperimentResult(
        finished=finished,
        hypotheses=registered_tests(plan, trials, finished),
        by_model=subgroups(plan, trials, "model"),
        by_paraphrase=subgroups(plan, trials, "paraphrase"),
        means=means,
        counts=counts,
        plan=plan,
        item_effects=item_effects(plan, trials),
    )
