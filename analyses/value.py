"""The base of every typed result, apart from the tables and drawings that show it."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """A typed part of a result. Its fields are its JSON."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, use_attribute_docstrings=True)
