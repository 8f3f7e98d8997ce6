"""Executing a study again in a fresh process, as its audit and a resume will: with another hash seed, from
its registered files alone, and in another order.
"""

import os
import random
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from ...schemas.errors import StudyLedgerError
from ..steps.history import read_history
from ..steps.reexecution import reexecute
from ..study.code import StudyCode
from ..study.plans import stored_plan

NOT_DETERMINISTIC = (
    "the study is not deterministic. {}. Use run.draw and no clock, sort a set before you join it, "
    "and pass data between units only as their results"
)


def unrepeatable(code: StudyCode, ledger: Path) -> str | None:
    """Why the study does not give this ledger again, if it does not."""
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    with TemporaryDirectory(prefix="studyledger-") as folder:
        job, verdict = Path(folder, "job.json"), Path(folder, "verdict")
        names = list(code.files)
        job.write_bytes(orjson.dumps([str(ledger.absolute()), str(code.path), str(code.folder or ""), names]))
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, job, verdict],
            env={**os.environ, "PYTHONHASHSEED": seed},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # Ctrl-C is for the run to handle.
        )
        if verdict.exists():
            return verdict.read_text(encoding="utf-8") or None
    return f"a fresh process could not execute it: {done.stderr.decode(errors='replace').strip()[-500:]}"


def _problem(ledger: Path, path: Path, folder: Path | None, names: list[str]) -> str | None:
    files = {name: ((folder / name) if folder else path).read_bytes() for name in names}
    order = count()
    # First every unit, from the last one. Then only each second one, as after a kill.
    for whole in (True, False):
        code = StudyCode(path, files, folder)
        history, study = read_history(ledger, whole=True), code.study
        with code.active():
            plan, before = stored_plan(study.plan, history.state.plan), random.getstate()
            if whole:
                found = reexecute(study.protocol, study.events, plan, history, backwards=True)
            else:
                found = reexecute(
                    study.protocol, study.events, plan, history, repeats=lambda _: next(order) % 2 == 1
                )
        problem = found.mismatch if whole else next((finding.text for finding in found.findings), None)
        if problem and re.search("raises (FileNotFound|ModuleNotFound|Input)Error", problem):
            return problem
        if problem or (whole and random.getstate() != before):
            return NOT_DETERMINISTIC.format(problem or "It draws from the module `random`")
    return None


def _main(job: str, verdict: str) -> None:
    ledger, path, folder, names = orjson.loads(Path(job).read_bytes())
    try:
        problem = _problem(Path(ledger), Path(path), Path(folder) if folder else None, names)
    except StudyLedgerError as error:
        problem = str(error)
    Path(verdict).write_text(problem or "", encoding="utf-8", errors="replace")


if __name__ == "__main__":
    _main(*sys.argv[1:])
