"""The mistakes that show in an experiment's plan without its items. Each raises ValueError."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from itertools import combinations
from math import prod
from typing import Any, cast

from ..wording import listed
from .declaration import Declaration
from .outcomes import Hypothesis, Outcome
from .prompts import answered, names_in

MAX_CONDITIONS = 2000
_OWN_COLUMNS = ("item", "repeat", "model", "status", "seq", "unit", "option_order")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def check_design(plan: Declaration) -> None:
    _check_names(plan)
    _check_prompts(plan)
    _check_factors(plan)
    for name, outcome in plan.outcomes.items():
        _check_outcome(plan, f"outcomes.{name}", outcome)
    for name, hypothesis in plan.hypotheses.items():
        _check_hypothesis(plan, f"hypotheses.{name}", hypothesis)
    for name in plan.sandbox.effects:
        require(name, plan.hypotheses, "sandbox.effects", "hypothesis")
    for name in plan.spreads:
        require(name, plan.outcomes, "spreads", "outcome")


def require(name: str, known: Collection[str], key: str, kind: str) -> None:
    if name not in known:
        near = get_close_matches(name, known, n=1)
        others = f"Choose from {listed(list(known))}." if known else "The plan has none."
        raise ValueError(
            f"{key}: there is no {kind} {name!r}. " + (f"Did you mean {near[0]!r}?" if near else others)
        )


def _check_names(plan: Declaration) -> None:
    taken = {*_OWN_COLUMNS, *["paraphrase"] * bool(plan.paraphrases)}
    for table, names in (("factors", plan.factors), ("outcomes", plan.outcomes)):
        for name in names:
            if not _NAME.fullmatch(name):
                raise ValueError(
                    f"{table}.{name}: use only the letters a to z, digits and _, with no digit first"
                )
            if name.lower() in taken or (name == "options" and plan.options):
                raise ValueError(
                    f"{table}.{name}: the table `trials` has another column of this name. Choose another"
                )
            taken.add(name.lower())
    for factor, levels in plan.levels.items():
        for level in levels:
            if not level or "/" in level or not level.isprintable():
                raise ValueError(f"{factor}: the name {level!r} must be printable text with no / in it")


def _check_prompts(plan: Declaration) -> None:
    if bool(plan.prompt) == bool(plan.paraphrases):
        raise ValueError("give either `prompt` or a table [paraphrases] of several prompts")
    for name, turns in plan.prompts.items():
        if turns[0].role != "user" or turns[-1].role != "user":
            raise ValueError(f"{name}: the first and the last turn must be the user's")
        if len(answered(turns)) != plan.replies_per_trial:
            raise ValueError("every paraphrase must ask for the same number of replies")
        used = names_in(plan.system or "", *(turn.content for turn in turns))
        if plan.options and "options" not in used:
            raise ValueError(f"{name} does not hold $options, so the model would never see them")
        for factor in plan.factors:
            if factor not in used | names_in(*plan.options.values()):
                raise ValueError(
                    f"the factor {factor} changes nothing: neither system nor {name} holds ${factor}"
                )
    if len(plan.options) < 2 and (plan.options or plan.shuffle_options):
        raise ValueError("give at least two answer options in a table [options]")


def _check_factors(plan: Declaration) -> None:
    if prod(map(len, plan.levels.values())) > MAX_CONDITIONS:
        raise ValueError(f"the factors make more than {MAX_CONDITIONS:,} conditions, which is the limit")
    for factor, levels in plan.factors.items():
        if len(levels) < 2:
            raise ValueError(f"the factor {factor} changes nothing: it needs at least two levels")
    tables: dict[str, Any] = {"paraphrases": plan.paraphrases, "models": plan.models}
    for table, entries in tables.items():
        for first, second in combinations(entries, 2):
            if entries[first] == entries[second]:
                raise ValueError(f"{table}: {first} and {second} are the same, so this changes nothing")
    for factor in plan.between:
        require(factor, plan.levels, "between", "factor")
    if plan.between and not plan.items:
        raise ValueError("between assigns levels to items, so the plan needs `items`")
    if plan.strata and not plan.between:
        raise ValueError("strata balance the factors in `between`, and the plan lists none")


def _check_outcome(plan: Declaration, key: str, outcome: Outcome) -> None:
    if (outcome.reply or 1) > plan.replies_per_trial:
        raise ValueError(f"{key}.reply: a trial has only {plan.replies_per_trial}")
    answers = list(outcome.options or outcome.among or [outcome.option or ""])
    if outcome.kind in ("choice", "probability") and plan.options.keys() & answers:
        for answer in answers:
            require(answer, plan.options, key, "option")
        if outcome.options and (lacking := plan.options.keys() - answers):
            raise ValueError(f"{key}.options: give the option {min(lacking)!r} a value too")
    elif (
        outcome.kind in ("choice", "probability")
        and plan.shuffle_options
        and all(len(a) == 1 for a in answers)
    ):
        raise ValueError(
            f"{key}: the letters are shuffled, so use the options' names: {listed(list(plan.options))}"
        )
    if outcome.kind == "probability":
        for model in plan.models.values() or [plan.model]:
            if model.logprobs < 2:
                raise ValueError(
                    f"{key} is read from logprobs, so give {model.name} logprobs = 20, or its most"
                )
        if not outcome.among and outcome.option not in plan.options:
            raise ValueError(f'{key} needs all the possible answers, as in among = ["Yes", "No"]')
        if plan.reply_schema:
            raise ValueError(f"{key} is read from the reply's first token, which reply_schema would fix")
    if outcome.field:
        schema: Any = plan.reply_schema
        if not schema or (outcome.reply or plan.replies_per_trial) != plan.replies_per_trial:
            raise ValueError(f"{key} is a field of the last reply, which needs a table [reply_schema]")
        if field_schema(schema, outcome.field, key).get("type") == "string" and not outcome.options:
            raise ValueError(f"{key}: this field is text, so give `options` with the value of each answer")
    if outcome.rubric is not None:
        used = names_in(outcome.rubric)
        if "reply" not in used:
            raise ValueError(f"{key}.rubric must hold $reply, where the judge is shown the reply")
        if shown := used & plan.levels.keys() - {"reply"}:
            raise ValueError(f"{key}.rubric holds ${min(shown)}, but a judge must not see the condition")


def field_schema(schema: Any, field: str, key: str = "") -> dict[str, Any]:
    """The part of a JSON Schema that describes a field."""
    for part in field.split("."):
        properties = _table(_table(schema).get("properties"))
        require(part, properties, f"{key}.field", "property of reply_schema")
        schema = properties[part]
    return _table(schema)


def _table(value: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", value) if isinstance(value, dict) else {}


def _check_hypothesis(plan: Declaration, key: str, hypothesis: Hypothesis) -> None:
    require(hypothesis.outcome, plan.outcomes, f"{key}.outcome", "outcome")
    held = {factor: (level,) for factor, level in hypothesis.where.items()}
    for part, named in (("contrast", hypothesis.contrast), ("where", held)):
        for factor, levels in named.items():
            require(factor, plan.levels, f"{key}.{part}", "factor")
            for level in levels:
                require(level, plan.levels[factor], f"{key}.{part}.{factor}", "level")
            if len(set(levels)) < len(levels):
                raise ValueError(f"{key}.contrast.{factor}: compare two different levels")
    if both := hypothesis.contrast.keys() & held:
        raise ValueError(f"{key}: the factor {min(both)} is in both contrast and where")
