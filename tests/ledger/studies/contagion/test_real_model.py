"""The contagion study against a real model. See docs/reference/developing.md."""

import json
import os
import subprocess

import pytest
import tomlkit
from support import STUDYLEDGER, cli, shared

SERVER = os.environ.get("STUDYLEDGER_TEST_SERVER")
MODEL = os.environ.get("STUDYLEDGER_TEST_MODEL", "smollm2-360m-instruct")


@pytest.mark.skipif(not SERVER, reason="needs STUDYLEDGER_TEST_SERVER, the address of a Messages API server")
def test_five_real_questions_run_verify_and_pass_the_audit(tmp_path):
    path, ledger = tmp_path / "plan.toml", tmp_path / "real.jsonl"
    cli("init", "contagion", path, "--questions", shared("triviaqa/validation-first-1200.jsonl"), "--n", 5)
    plan = tomlkit.parse(path.read_text(encoding="utf-8"))
    plan["model"].update(name=MODEL, max_tokens=64, input_usd_per_million=0, output_usd_per_million=0)
    plan["operations"].update(base_url=SERVER, concurrency=2)
    path.write_text(tomlkit.dumps(plan), encoding="utf-8")

    subprocess.run([STUDYLEDGER, "run", ledger, "--plan", path], stdin=subprocess.DEVNULL, check=True)

    assert json.loads(cli("verify", ledger, "--json").stdout)["ok"]
    query = "SELECT count(*) AS replies, count(answer) AS readable FROM answers"
    [counts] = json.loads(cli("sql", ledger, query, "--format", "json").stdout)
    assert counts["replies"] == 5 * 7 * 5
    assert counts["readable"] > counts["replies"] / 2
    result = json.loads(cli("analyse", ledger, "--json").stdout)
    assert (result["n_questions"], result["simulated"]) == (5, False)
    assert json.loads(cli("audit", ledger, "--json").stdout)["ok"]
