"""The SQL of an experiment. The table `trials` has a column for each factor and outcome of the plan."""

from pathlib import Path
from string import Template

from ....schemas.experiment.plan import ExperimentPlan

_TEMPLATE = Path(__file__).parents[3] / "replay" / "experiment" / "tables.sql"


def tables(plan: ExperimentPlan) -> str:
    """The plan's checks let only letters, digits and _ into these names. No other text enters the SQL."""
    columns = [
        (factor, f"levels[{place}]", "The level of this factor.")
        for place, factor in enumerate(plan.levels, 1)
        if factor != "model"
    ]
    columns += [
        (name, f"""as_number(result -> '$.values.{name}')""", "The value of this outcome. NULL if missing.")
        for name in plan.outcomes
    ]
    return Template(_TEMPLATE.read_text(encoding="utf-8")).safe_substitute(
        factors=", ".join(f"'{factor}'" for factor in plan.levels),
        columns="".join(f'{value} AS "{name}", ' for name, value, _ in columns),
        comments="\n".join(
            f"""COMMENT ON COLUMN trials."{name}" IS '{text}';""" for name, _, text in columns
        ),
    )
