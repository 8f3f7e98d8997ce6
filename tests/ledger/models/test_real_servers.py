"""One study on a real llama-server and a real Ollama. See docs/reference/developing.md."""

import json
import os
import subprocess
import time

import pytest
import tomlkit
from support import STUDYLEDGER, cli, events

SERVERS = {
    "llama": os.environ.get("STUDYLEDGER_TEST_SERVER"),
    "ollama": os.environ.get("STUDYLEDGER_TEST_OLLAMA"),
}
MODEL = os.environ.get("STUDYLEDGER_TEST_MODEL", "smollm2-360m-instruct")
FORMATS = {"anthropic": "", "openai-chat": "/v1", "openai-responses": "/v1"}
STUDY = """
from pydantic import BaseModel, Field

from studyledger.ledger import Model, Plan, Size, Study


class Rating(BaseModel):
    score: int = Field(ge=1, le=7)


class Ratings(Plan):
    models: dict[str, Model] = {}

    def called_models(self):
        return tuple(self.models.values())

    def size(self):
        return Size(units=len(self.models), calls=2 * len(self.models))


async def protocol(run, plan):
    async def trial(name):
        turns = [{"role": "user", "content": "Rate pizza from 1 to 7, as JSON."}]
        rating = await run.ask(f"rate/{name}", turns, model=plan.models[name], schema=Rating)
        turns += [rating.message, {"role": "user", "content": "Now tell a long story about it."}]
        story = await run.ask(f"tell/{name}", turns, model=plan.models[name])
        return {
            "score": rating.value and rating.value.score,
            "logprobs": [token.logprob for token in rating.logprobs or ()],
            "story": story.text,
        }

    await run.each(list(plan.models), trial)


study = Study("ratings", Ratings, protocol)
"""


@pytest.mark.skipif(
    not all(SERVERS.values()), reason="needs STUDYLEDGER_TEST_SERVER and STUDYLEDGER_TEST_OLLAMA"
)
def test_a_study_on_both_servers_in_every_format_is_killed_resumed_and_audited(tmp_path):
    study, plan, ledger = tmp_path / "ratings.py", tmp_path / "plan.toml", tmp_path / "real.jsonl"
    shared = {"name": MODEL, "max_tokens": 32, "input_usd_per_million": 0, "output_usd_per_million": 0}
    models = {
        f"{server} {api} {'streamed' if stream else 'whole'}": shared
        | {"api": api, "base_url": address + prefix, "stream": stream, "logprobs": api != "anthropic"}
        for server, address in SERVERS.items()
        for api, prefix in FORMATS.items()
        for stream in (False, True)
    }
    study.write_text(STUDY, encoding="utf-8")
    plan.write_text(tomlkit.dumps({"models": models, "operations": {"concurrency": 1}}), encoding="utf-8")
    command = [STUDYLEDGER, "run", ledger, "--study", study, "--plan", plan]

    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as run:
        while run.poll() is None and (
            not ledger.exists() or ledger.read_bytes().count(b"model.responded") < 7
        ):
            time.sleep(0.05)
        run.kill()
    assert not events(ledger, "study.finished")
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)

    results = {event["data"]["unit"]: event["data"]["result"] for event in events(ledger, "unit.finished")}
    assert results.keys() == models.keys()
    for name, result in results.items():
        if "openai-chat" in name:
            assert result["score"] in range(1, 8), name
            assert result["logprobs"] and max(result["logprobs"]) <= 0, name
    query = "SELECT api, truncated, output_tokens FROM model_calls WHERE outcome = 'responded'"
    replies = json.loads(cli("sql", ledger, query, "--study", study, "--format", "json").stdout)
    assert len(replies) == 2 * len(models)
    assert {reply["api"] for reply in replies} == FORMATS.keys()
    assert all(reply["truncated"] == (reply["output_tokens"] == 32) for reply in replies)
    audit = json.loads(cli("audit", ledger, "--study", study, "--json").stdout)
    assert (audit["ok"], audit["simulated"]) == (True, False)
