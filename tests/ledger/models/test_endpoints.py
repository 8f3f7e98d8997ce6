"""Which key goes where, and what counts as a key."""

import os

import pytest

from studyledger.ledger.models.endpoints import endpoint_of
from studyledger.ledger.models.keys import known_keys
from studyledger.schemas.models import Model
from studyledger.schemas.plan import Operations, Plan

MINE, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2"
KEY = "sk-dummy-0123456789abcdefgh"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"OPENAI_BASE_URL": f"{MINE}/", "GEMINI_API_KEY": "x"})


@pytest.mark.parametrize(
    ("model", "base_url", "address", "variable", "usual"),
    [
        ({}, None, "https://api.anthropic.com", "ANTHROPIC_API_KEY", True),
        ({}, OTHER, OTHER, "ANTHROPIC_API_KEY", False),
        ({"base_url": MINE}, OTHER, MINE, None, False),
        (
            {"base_url": "https://api.anthropic.com.invalid"},
            None,
            "https://api.anthropic.com.invalid",
            None,
            False,
        ),
        ({"api": "openai-chat"}, OTHER, MINE, "OPENAI_API_KEY", True),
        ({"api": "openai-chat", "base_url": MINE}, None, MINE, "OPENAI_API_KEY", True),
        ({"api": "openai-chat", "base_url": OTHER}, OTHER, OTHER, None, False),
        ({"api": "openai-chat", "base_url": OTHER, "key_env": "LAB"}, None, OTHER, "LAB", False),
        ({"api": "openai-responses", "key_env": "LAB"}, None, MINE, "LAB", False),
        ({"api": "gemini"}, OTHER, "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", True),
    ],
)
def test_a_vendors_key_goes_only_where_its_own_sdk_would_send_it(model, base_url, address, variable, usual):
    found = endpoint_of(Model(**model), Operations(base_url=base_url))
    assert (found.address, found.key_variable, found.usual) == (address, variable, usual)


@pytest.mark.parametrize("secret", [KEY, "plainlettersandnothingelse", "short-one-1234"])
def test_an_address_from_the_environment_is_shown_without_what_could_be_a_key(secret):
    os.environ.update(ANTHROPIC_BASE_URL=f"http://me:pw@127.0.0.1:1/a/{secret}/b?c=d", A_KEY="short-one-1234")
    assert endpoint_of(Model(), Operations()).shown == "http://127.0.0.1:1/a/[key removed]/b"


def test_keys_are_found_wherever_the_environment_holds_them(tmp_path):
    os.environ.update(
        LAB=f"{KEY}1",
        HF_TOKEN=f"{KEY}2\n",
        ANTHROPIC_CUSTOM_HEADERS=f"anthropic-beta: a-feature-of-2026-01-01\nx-gateway-auth: Bearer {KEY}3",
        OPENAI_BASE_URL=f"http://127.0.0.1:1/deployments/gpt-4o-mini-2024-07-18/{KEY}4/v1",
        OPENAI_API_KEY_2="sk-short-12345",
        ANTHROPIC_API_KEY="not-needed-here",
        SSH_KEY=str(tmp_path),
        GREETING="a long text that is no key at all",
    )
    assert known_keys(Plan(model=Model(key_env="LAB"))) == {
        f"{KEY}1": "LAB",
        f"{KEY}2": "HF_TOKEN",
        f"{KEY}3": "ANTHROPIC_CUSTOM_HEADERS",
        f"{KEY}4": "OPENAI_BASE_URL",
        "sk-short-12345": "OPENAI_API_KEY_2",
    }
