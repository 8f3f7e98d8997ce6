"""The report's own templates, style sheet and script. The viewer uses some of them too."""

from pathlib import Path
from typing import Any

from ..display import markup

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: Any) -> str:
    return markup.environment(TEMPLATES).get_template(template).render(values)
