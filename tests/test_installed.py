"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys

from support import ROOT


def test_the_demo_runs_from_a_wheel_in_a_folder_with_clashing_names(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "it's [a] *földer*"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "build", "demo", "*.egg-info"))
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    (work / "analyses").mkdir(parents=True)
    for name in ("schemas.py", "replay.py", "ledger.py", "analyses/__init__.py"):
        (work / name).write_text("raise SystemExit('a file of the user was imported')")
    script = (
        "import studyledger.ledger.cli.root as cli, sys;"
        f"assert cli.__file__.startswith({str(site)!r}); sys.argv[1:] = ['demo']; cli.main()"
    )
    environment = {**os.environ, "PYTHONPATH": str(site), "ANTHROPIC_API_KEY": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=work, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for study in ("experiment", "contagion", "peer-review"):
        assert (work / "demo" / f"{study}.jsonl").stat().st_size > 10_000
        assert (work / "demo" / f"{study}.html").stat().st_size > 10_000
    assert "Realized n = 59 of 60 questions" in done.stdout
