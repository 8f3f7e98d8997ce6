"""The docs and the help are true of the product."""

import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from support import ROOT, STUDYLEDGER, events

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
}
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
COMMANDS = GENERATOR["all_commands"]()


def test_the_tutorial_works_as_written(tmp_path):
    text = PAGES[ROOT / "docs" / "guide/tutorial.md"]
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    path = f"{Path(STUDYLEDGER).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    [code] = re.findall(r"```python\n(.*?)```", text, re.S)
    assert code == (tmp_path / "brevity.py").read_text()
    assert len(code.splitlines()) < 50
    for part in ("brevity: unfinished", "Realized n = 60 of 60 trials", "Brief minus plain"):
        assert part in done.stdout
    assert "smallest detectable effect" in done.stdout
    assert "the effect for each item" in (tmp_path / "framing.html").read_text(encoding="utf-8")
    shown = re.search(r"```toml\n(.*?)```", text, re.S)[1]
    assert set(shown.splitlines()) <= set((tmp_path / "framing.toml").read_text().splitlines())
    assert len(events(tmp_path / "trial.jsonl", "run.started")) == 2
    assert len(events(tmp_path / "trial.jsonl", "model.responded")) == 60
    assert "SIMULATED" in (tmp_path / "report.html").read_text().upper()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_and_a_page(name):
    assert f"studyledger {name}" in COMMANDS[name].help.partition("Example")[2]
    assert any(f"studyledger {name}" in text for text in PAGES.values())


def test_every_option_in_an_example_exists():
    texts = [*PAGES.values(), *(command.help for command in COMMANDS.values())]
    lines = [
        line
        for text in texts
        for line in re.findall(r"(?:^ *|\$ |`)studyledger ([a-z][^\n`|#\"']*)", text, re.M)
    ]
    assert len(lines) > 50
    for words in map(shlex.split, (line.partition(" -- ")[0].rstrip("\\ ") for line in lines)):
        command = COMMANDS.get(" ".join(words[:2])) or COMMANDS.get(words[0])
        options = (
            {opt for p in command.params if isinstance(p, click.Option) for opt in p.opts}
            if command
            else set()
        )
        assert {word for word in words if word.startswith("--")} <= options | {"--help"}, words


def test_every_link_leads_to_a_file():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_generated_pages_are_current():
    for path, text in GENERATOR["pages"]().items():
        assert PAGES[path] == text, f"{path.name} is out of date: run `make docs`"


@pytest.mark.parametrize("page", ["commands", "plans", "tables"])
def test_every_option_key_and_column_is_explained(page):
    assert re.findall(r"^\| `.*\|  \|$", PAGES[ROOT / f"docs/reference/{page}.md"], re.M) == []
