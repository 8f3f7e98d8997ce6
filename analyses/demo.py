"""The built-in studies, from plan to report, against the sandbox."""

from collections.abc import Callable
from pathlib import Path

from ..ledger.runner.runs import run_study
from ..ledger.studies.contagion.freeze import DEMO_QUESTIONS, init_contagion
from ..ledger.studies.experiment.starting import init_experiment
from ..ledger.study.plans import write_plan
from ..schemas.peer_review.plan import PeerReviewPlan
from .auditor.findings import Audit
from .report.page import write_report
from .results import Result

BLOCKED_QUESTION = "demo-17"
SECOND_MODEL = '\n[models.local]\nname = "a-local-model"\napi = "openai-chat"\nmax_tokens = 256\n'


def demo(folder: Path, say: Callable[[str], None]) -> dict[Path, tuple[Audit, Result | None]]:
    """Write each study's plan, ledger and report. What the folder holds already is resumed, not replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    contagion, peer_review = folder / "contagion.toml", folder / "peer-review.toml"
    experiment = folder / "experiment.toml"
    if not experiment.exists():
        init_experiment(experiment)
        with experiment.open("a", encoding="utf-8") as file:
            file.write(SECOND_MODEL)
    if not contagion.exists():
        init_contagion(contagion, DEMO_QUESTIONS)
        text = contagion.read_text(encoding="utf-8").replace("block = []", f'block = ["{BLOCKED_QUESTION}"]')
        contagion.write_text(text, encoding="utf-8")
    if not peer_review.exists():
        write_plan(
            peer_review,
            PeerReviewPlan(seed=20260822),
            "The peer-review study, with fixed coins for the demo.",
        )
    reports: dict[Path, tuple[Audit, Result | None]] = {}
    for plan in (experiment, contagion, peer_review):
        ledger, page = plan.with_suffix(".jsonl"), plan.with_suffix(".html")
        run_study(ledger, plan, sandbox=True, say=say)
        reports[page] = write_report(ledger, page)
    return reports
