"""A call to a model that somebody else's code built, read by the same wire formats as a study's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...schemas.models import Model
from ..models.formats import wire_format
from ..models.listing import listed_model
from ..models.outcomes import model_outcome, model_requested
from ..models.received import Received, Silence


class Offer(NamedTuple):
    """A model at a server."""

    name: str
    api: str
    address: str


_listed: dict[Offer, Model | None] = {}


@dataclass(frozen=True)
class RecordedCall:
    offer: Offer
    body: dict[str, Any]

    def requested(self, api_version: str | None) -> dict[str, Any]:
        """The data of `model.requested`. There is no cap to hold, so it has no ceiling."""
        return model_requested(
            self.body, api_version, None, wire_format(self.offer.api), self.offer.name or None
        )

    @property
    def is_priced(self) -> bool:
        """The first look-up of a price is slow."""
        return self.offer in _listed

    def price(self) -> Model | None:
        """The server's own listed prices or, as for a proxy, those of the vendor whose API it speaks."""
        name, api, address = self.offer
        if not self.is_priced:
            _listed[self.offer] = (
                (listed_model(name, api, address) or listed_model(name, api)) if name else None
            )
        return _listed[self.offer]

    def outcome(
        self, result: Received | Silence, latency_ms: float, keys: Iterable[str]
    ) -> tuple[str, dict[str, Any]]:
        # A format may hold a reply's length against the limit, which must be this request's.
        limit = self.body.get("max_output_tokens")
        model = self.price()
        model = model and model.model_copy(update={"max_tokens": limit if type(limit) is int else 0})
        return model_outcome(result, latency_ms, model, keys, wire_format(self.offer.api))
