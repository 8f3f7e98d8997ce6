"""One licence slot's dealings with the platform. No request that may have arrived is sent again blindly."""

import string
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from ....schemas.peer_review.platform import Platform
from ... import Dropped, Exchange, Run, Service
from .wire import (
    Id,
    Licence,
    Review,
    Unreadable,
    fill,
    get,
    read_licence,
    read_receipt,
    spell,
    submission_body,
)

T = TypeVar("T")
Stage = Literal["licence", "submission", "decline"]

_NO_REPLY = (None, 502, 504)
"""A time-out or a crash, or a gateway's word that it had no reply either."""
_MAX_SENDS = 10


class Slot:
    def __init__(
        self, run: Run, platform: Platform, reviewer: str, session: int, position: int, *, cites_replies: bool
    ) -> None:
        self.name = f"{reviewer}/{session}/{position}"
        self.place = {"reviewer": reviewer, "session": session, "position": position}
        self.position = position
        self._run, self._platform, self._reviewer = run, platform, reviewer
        self._service = Service(
            platform.base_url, platform.key_variable(reviewer), platform.auth_header, platform.auth_template
        )
        self._names: dict[str, Id] = {"reviewer": reviewer}
        self._cites_replies = cites_replies
        self._evidence: int | None = None

    def dropped(self, cause: str, detail: str) -> Dropped:
        """Its evidence is the platform's latest reply or, unless the slot cites replies, the latest event."""
        return Dropped(cause, detail, self._evidence)

    async def log(self, type: str, step: str, **data: Any) -> None:
        await self._run.log(type, f"{step}/{self.name}", **self.place, **data)

    async def request_licence(self, dose: int) -> Licence:
        # Drawn from the seed, so that no other study by the same reviewers can look up this licence.
        reference = "".join(self._run.draw(f"reference/{self.name}", string.ascii_lowercase, 16))
        self._names["reference"] = reference
        await self.log("licence.requested", "licence", dose=dose, reference=reference)
        platform, request = self._platform, self._platform.request
        licence = await self._settle(
            "licence",
            (
                "POST",
                request.path,
                spell(request, reviewer=self._reviewer, reference=reference, context_size=dose),
            ),
            partial(read_licence, platform, platform.licence.root, reference),
            platform.lookup.licence,
            partial(read_licence, platform, platform.lookup.licence_root, reference),
        )
        self._names |= {"licence": licence.id, "paper": licence.paper}
        paper, size = str(licence.paper), len(licence.context)
        await self.log("licence.granted", "licence", paper=paper, authors=licence.authors, context_size=size)
        return licence

    async def submit(self, licence: Licence, review: Review) -> str | None:
        """Returns the platform's id for the review, if it gives one."""
        fields, lookup = self._platform.submission, self._platform.lookup
        return await self._settle(
            "submission",
            (fields.method, fields.path, submission_body(fields, self._reviewer, licence, review)),
            partial(read_receipt, fields.receipt),
            lookup.review,
            partial(read_receipt, lookup.receipt),
        )

    async def hand_back(self) -> None:
        """Free the paper for other reviewers. If this fails, the licence is left to lapse."""
        key = f"decline/{self.name}"
        if (path := self._platform.decline_path) and not self._run.may_have_sent(key):
            await self._send("decline", key, "POST", path)

    async def _settle(
        self,
        stage: Stage,
        request: tuple[str, str, Any],
        read: Callable[[Any], T],
        lookup_path: str,
        read_lookup: Callable[[Any], T],
    ) -> T:
        """Send a request and return what it achieved, or raise `Dropped` with what is known of it."""
        for turn in range(1, _MAX_SENDS + 1):
            key = f"{stage}/{self.name}/{turn}"
            if self._run.may_have_sent(key):
                await self._require_unsent(stage, key, lookup_path)
            reply = await self._send(stage, key, *request)
            heard = "no reply" if reply.status is None else f"HTTP {reply.status}"
            if reply.status == 409:
                raise self.dropped(f"{stage}_conflict", heard)
            if reply.status in range(400, 500):
                raise self.dropped(f"{stage}_refused", heard)
            if _succeeded(reply):
                try:
                    return read(reply.json)
                except Unreadable as problem:
                    heard = f"{heard}, but {problem}"
            if not lookup_path:
                raise self.dropped(_unsettled(stage, reply), f"{heard}; the platform has no look-up")

            found = await self._send(stage, f"lookup/{key}", "GET", lookup_path)
            if found.status == 409:
                raise self.dropped(f"{stage}_conflict", f"{heard}; the look-up gave HTTP 409")
            if not self._never_arrived(found):
                try:
                    return read_lookup(found.json if _succeeded(found) else None)
                except Unreadable:
                    raise self.dropped(
                        _unsettled(stage, reply), f"{heard}; the look-up could not say more"
                    ) from None
            if reply.status not in _NO_REPLY:
                raise self.dropped(f"{stage}_failed", f"{heard}; the look-up says that it took no effect")
        raise self.dropped(f"{stage}_failed", f"sent {_MAX_SENDS} times, and never received")

    async def _require_unsent(self, stage: Stage, key: str, lookup_path: str) -> None:
        """In a recovered ledger, the platform may know of a request that the log has lost."""
        if not lookup_path or not self._never_arrived(
            await self._send(stage, f"doubt/{key}", "GET", lookup_path)
        ):
            raise self.dropped(
                f"{stage}_unknown", "it may have been sent in the part of the log that was cut"
            )

    async def _send(self, stage: Stage, key: str, method: str, path: str, body: Any = None) -> Exchange:
        optional = method == "GET"  # A look-up that keeps failing leaves the outcome unknown.
        reply = await self._run.http(
            key, self._service, method, fill(path, self._names), body, optional=optional
        )
        if self._cites_replies:
            self._evidence = reply.seq
        if reply.status == 409:
            await self.log("platform.conflict", stage, stage=stage)
        return reply

    def _never_arrived(self, found: Exchange) -> bool:
        lookup = self._platform.lookup
        return bool(lookup.absent_field) and get(found.json, lookup.absent_field) == lookup.absent_value


def _succeeded(reply: Exchange) -> bool:
    return reply.status in range(200, 300)


def _unsettled(stage: Stage, reply: Exchange) -> str:
    """The cause when the platform cannot say more. A review may stand whatever the reply was."""
    if stage == "submission" or reply.status in _NO_REPLY:
        return f"{stage}_unknown"
    return "licence_unreadable" if _succeeded(reply) else "licence_failed"
