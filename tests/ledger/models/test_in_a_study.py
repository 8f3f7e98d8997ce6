"""The formats as a study meets them: in the docs' agent, in `init`, and in a run's plan and status."""

import re
import tomllib

import pydantic
import pytest
from support import ROOT, cli, events
from support.formats import APIS, call, outcome

from studyledger.analyses import audit
from studyledger.ledger import Ledger, run_study, status
from studyledger.ledger.models.checks import check_models
from studyledger.ledger.study.plans import read_plan
from studyledger.replay import open_tables
from studyledger.schemas.errors import InputError, RunStopped

*_, AGENT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/asking.md").read_text("utf-8"), re.S)
RATINGS = """
from pydantic import BaseModel

from studyledger.ledger import Model, Plan, Size, Study, image


class Rating(BaseModel):
    score: int


class Ratings(Plan):
    judge: Model = Model(api="gemini", name="judge")

    def size(self):
        return Size(units=3, calls=3)


async def protocol(run, plan):
    async def trial(n):
        prompt = [image(bytes(2 << 20), "image/png"), "Rate it."] if n == 0 else "Rate this."
        reply = await run.ask(f"rate/{n}", prompt, schema=Rating, model=plan.judge)
        return reply.value and reply.value.score

    await run.each(range(3), trial)


def simulate(call):
    return "Seven" if call.key == "rate/1" else {"score": 7}


study = Study("ratings", Ratings, protocol, simulate=simulate)
"""


@pytest.mark.parametrize("api", APIS)
def test_the_agent_in_the_docs_runs_resumes_and_passes_its_audit(tmp_path, api):
    study, plan, ledger = tmp_path / "clocks.py", tmp_path / "plan.toml", tmp_path / "clocks.jsonl"
    study.write_text(AGENT, encoding="utf-8")
    plan.write_text(f'[model]\napi = "{api}"\nmax_tokens = 9000', encoding="utf-8")
    with pytest.raises(RunStopped, match="limit"):
        run_study(ledger, plan=plan, study=study, sandbox=True, limit=1)
    run_study(ledger, study=study, sandbox=True)
    assert [event["data"]["result"]["looked"] for event in events(ledger, "unit.finished")] == [True] * 3
    [time] = [event["data"]["result"] for event in events(ledger, "work.done") if "Lima" in event["key"]]
    with open_tables(ledger) as db:
        assert time in db.sql("SELECT request::TEXT FROM model_calls WHERE key = 'Lima/1'").fetchall()[0][0]
    assert audit(ledger, study=study).status == 0


def test_a_large_image_is_sent_a_misfit_is_counted_and_only_pacing_can_be_amended(tmp_path):
    study, plan, ledger = tmp_path / "ratings.py", tmp_path / "plan.toml", tmp_path / "ratings.jsonl"
    study.write_text(RATINGS, encoding="utf-8")
    with pytest.raises(RunStopped, match="limit"):
        run_study(ledger, study=study, sandbox=True, limit=1)
    plan.write_text("[judge]\ntop_p = 0.5", encoding="utf-8")
    with pytest.raises(InputError, match="never change"):
        run_study(ledger, plan=plan, study=study, sandbox=True, amend="Narrower")
    plan.write_text("[judge]\nconcurrency = 1", encoding="utf-8")
    run_study(ledger, plan=plan, study=study, sandbox=True, amend="Gentler")
    results = {event["data"]["unit"]: event["data"]["result"] for event in events(ledger, "unit.finished")}
    assert results == {"0": 7, "1": None, "2": 7}
    with open_tables(ledger) as db:
        misfits = db.sql("SELECT key, api, requested_model, reply FROM model_calls WHERE NOT fits_schema")
        assert misfits.fetchall() == [("rate/1", "gemini", "judge", "Seven")]
    assert status(ledger).warning == "Of 3 replies, 1 did not fit the schema."
    assert audit(ledger, study=study).status == 0


def test_an_audit_that_fails_under_another_pydantic_names_it_as_the_cause(tmp_path, monkeypatch):
    study, ledger = tmp_path / "ratings.py", tmp_path / "ratings.jsonl"
    study.write_text(RATINGS, encoding="utf-8")
    run_study(ledger, study=study, sandbox=True)
    monkeypatch.setattr("studyledger.ledger.study.discovery.version", lambda name: "99.0")
    assert audit(ledger, study=study).status == 0
    write = pydantic.BaseModel.model_json_schema.__func__
    later = classmethod(lambda model: write(model) | {"$comment": "new"})
    monkeypatch.setattr(pydantic.BaseModel, "model_json_schema", later)
    disclosure = audit(ledger, study=study).disclosure
    assert "this machine has pydantic 99.0" in disclosure
    assert f"pydantic=={pydantic.VERSION}" in disclosure


def test_status_counts_cached_tokens(tmp_path):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 99}
    asked = call("anthropic")
    replied = outcome(asked, {"content": [], "usage": {**usage, "output_tokens": 5}})
    with Ledger(path := tmp_path / "calls.jsonl") as ledger:
        ledger.append("model.requested", {"attempt": 1, **asked.intent}, key="call")
        ledger.append(replied.type, replied.data, key="call")
    assert "1,000 in (900 read from the cache, 99 written to it), 5 out" in str(status(path))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--model", "gpt-5"], {"api": "openai-chat", "input_usd_per_million": 1.25}),
        (["--model", "claude-sonnet-4-5"], {"api": "anthropic", "cache_read_usd_per_million": 0.3}),
        (["--model", "gpt-5", "--base-url", "http://127.0.0.1:1/v1"], {"output_usd_per_million": 0}),
    ],
)
@pytest.mark.parametrize(("study", "settings"), [("peer-review", (0.7, 2048)), ("experiment", (None, 4096))])
def test_init_fills_in_the_prices(tmp_path, options, expected, study, settings):
    cli("init", study, plan := tmp_path / "plan.toml", *options)
    values = tomllib.loads(plan.read_text(encoding="utf-8"))
    table = values.get("model") or values["models"][options[1]]
    assert table.items() >= expected.items()
    assert (table.get("temperature"), table["max_tokens"]) == settings
    assert check_models(read_plan(plan)[1], simulated=False) == []
    plan.write_text(plan.read_text("utf-8").replace(f'name = "{options[1]}"', 'name = "gpt-5-pro"'), "utf-8")
    if table["input_usd_per_million"]:
        with pytest.raises(InputError, match=f"gives gpt-5-pro the prices of {options[1]}"):
            check_models(read_plan(plan)[1], simulated=False)
