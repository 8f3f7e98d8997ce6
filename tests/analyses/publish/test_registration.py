"""The registration document."""

import re

import pytest
from support import ROOT, cli, events, experiments
from support.packages import run_stories
from support.trials import SOURCE, Trials

from studyledger.analyses import audit, write_registration
from studyledger.ledger import run_study
from studyledger.ledger.checkpoints import check_checkpoints, checkpoint, keygen
from studyledger.schemas.errors import InputError


def test_an_experiment_is_described_before_any_data_with_a_checkpoint_that_holds(tmp_path):
    [table] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/guide/registering.md").read_text("utf-8"), re.S)
    plan, ledger = experiments.write(tmp_path), tmp_path / "study.jsonl"
    plan.write_text(plan.read_text() + re.sub("pilot = .*", "", table))
    run_study(ledger, plan, sandbox=True, register_only=True)
    keys = keygen(tmp_path / "lab")
    printed = cli("preregistration", ledger, "-o", tmp_path / "a.md", "--key", keys.private).stderr
    text = (tmp_path / "a.md").read_text("utf-8")
    assert "marked so: pilot." in printed and text.count("Left empty") == 1
    for part in (
        "No. The ledger holds no call",
        "First Author",
        "By the pilot",
        "SIMULATED",
        "max_tokens = 4096",
    ):
        assert part in text
    assert f"```text\n{experiments.PLAN['prompt']}\n```" in text
    note = checkpoint(ledger, keys.private)
    assert note in text
    run_study(ledger, plan, sandbox=True)
    (tmp_path / "a.note").write_text(note, "utf-8")
    assert check_checkpoints(ledger, [tmp_path / "a.note"], [keys.public])[0].ok
    assert "after the study began" in write_registration(ledger, tmp_path / "b.md", key=keys.private)[0]
    assert note in (later := (tmp_path / "b.md").read_text("utf-8")) and "No. The ledger" not in later


def test_a_study_that_is_not_trusted_is_read_and_not_executed_and_all_stays_text(tmp_path):
    mark = tmp_path / "executed"
    ledger = run_stories(
        tmp_path,
        lambda code: f"{code}\nimport os; os.close(os.open({str(mark)!r}, os.O_CREAT))\nFENCE = '```'\n",
        plan='[preregistration]\ntitle = "<script>x</script>"\nhypotheses = "![a](http://b)\\n# c\\n---"\n',
        register_only=True,
    )
    mark.unlink()
    for name in ("a.md", "a.html"):
        write_registration(ledger, tmp_path / name)
    markdown, html = ((tmp_path / name).read_text("utf-8") for name in ("a.md", "a.html"))
    assert not mark.exists() and "Do people's stories get longer" in markdown.partition("## 3.")[0]
    assert "<script>" not in html and "&lt;script&gt;" in html
    assert "!\\[a\\](http://b)\n\\# c\n\\---" in markdown and "````python" in markdown
    for name, problem in (
        ("a.md", "exists already"),
        ("a.pdf", "must end in"),
        ("study.jsonl", "must end in"),
    ):
        with pytest.raises(InputError, match=problem):
            write_registration(ledger, tmp_path / name)


def test_a_plan_may_have_a_key_of_that_name_for_its_own_ends(tmp_path):
    study = Trials(tmp_path).write_plan(preregistration="osf.io/abcde")
    study.file.write_text(SOURCE.replace("    n: int", '    preregistration: str = ""\n    n: int'))
    study.run(sandbox=True)
    assert events(study.ledger, "study.registered")[0]["data"]["plan"]["preregistration"] == "osf.io/abcde"
    assert audit(study.ledger).ok and audit(study.ledger, study=study.file).status == 0
    write_registration(study.ledger, tmp_path / "a.md", study=study.file)
    assert "osf.io/abcde" in (tmp_path / "a.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "words"), [("contagion", "Prompt: "), ("peer-review", "Prompt: "), ("imported", "Yes. ")]
)
def test_a_ledger_of_the_first_release_has_a_document(tmp_path, name, words):
    write_registration(ROOT / f"tests/format1/{name}.jsonl", tmp_path / "a.md")
    assert words in (tmp_path / "a.md").read_text("utf-8")
