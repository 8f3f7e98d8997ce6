"""The `power` command."""

from pathlib import Path

import click

from ...ledger.cli.options import FILE, json_option
from ...ledger.cli.terminal import notice, show


@click.command()
@click.argument("plan", type=FILE)
@click.option(
    "--studies",
    type=click.IntRange(1, 1_000_000),
    default=1000,
    show_default=True,
    help="Simulated studies for each case.",
)
@click.option(
    "--size", "sizes", type=int, multiple=True, help="Items, questions or randomised reviews to simulate."
)
@click.option("--repeats", type=int, multiple=True, help="Experiment only: repeats of an item to simulate.")
@click.option("--pilot", type=FILE, help="Experiment only: a ledger that supplies the spreads and the cost.")
@click.option(
    "--effect",
    "effects",
    type=float,
    multiple=True,
    help="The effect to plant. Experiment: a contrast, in the outcome's units. "
    "Contagion: the difference of the AUCs (default 0.1 and 0.2). "
    "Peer review: the rise in pull from 0.2 at dose 5 (default 0.3).",
)
@click.option(
    "--scenario",
    "scenarios",
    multiple=True,
    help="Peer review only: null, pull, quiet and harsh-top (the defaults), lenient, contested, kinder, "
    "saturating, precise, converging, upward, varied, rational, or all.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds the simulation.")
@click.option("--study", type=FILE, help="The Python file of your own study.")
@json_option
def power(
    plan: Path,
    studies: int,
    sizes: tuple[int, ...],
    repeats: tuple[int, ...],
    pilot: Path | None,
    effects: tuple[float, ...],
    scenarios: tuple[str, ...],
    seed: int,
    study: Path | None,
    as_json: bool,
) -> None:
    """Simulate a plan's design, and print each test's false-positive rate and power.

    No call is made. --size, --repeats, --effect and --scenario may be repeated.

    \b
    Example:
      studyledger power plan.toml --size 60 --size 300 --effect 0.3
      studyledger power experiment.toml --pilot pilot.jsonl
    """
    from .simulation import simulate_plan

    notice(f"Simulating {studies:,} studies for each case.")
    result = simulate_plan(
        plan,
        studies=studies,
        seed=seed,
        sizes=sizes,
        effects=effects,
        scenarios=scenarios,
        repeats=repeats,
        pilot=pilot,
        study=study,
    )
    if as_json:
        click.echo(result.model_dump_json(indent=2))
    else:
        show(str(result))
