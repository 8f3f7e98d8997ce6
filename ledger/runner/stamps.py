"""Having an RFC 3161 authority date a ledger as its study runs. With no `timestamp_url`, none does."""

import threading
from base64 import b64encode
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

from ...schemas.errors import RunStopped, StudyLedgerError
from ...schemas.operations import Operations
from ..checkpoints.heads import Head, leaves, origin
from ..log.format import START
from ..log.reader import last_event
from ..log.tree import Tree
from ..log.verify import verify
from ..log.writer import Ledger
from ..models.received import is_loopback
from ..steps.history import History

WAIT_SECONDS = 15
MAX_TOKEN_BYTES = 2**17


class NoStamp(RunStopped):
    """The authority gave no token."""


def is_due(path: Path, operations: Operations) -> bool:
    """Whether there is an authority, and an event that it has not stamped."""
    if operations.timestamp_url is None:
        return False
    last = last_event(path)
    return last.type != "study.stamped" or Head.parse(last.data["checkpoint"]).size < last.seq - 1


class Stamper:
    def __init__(
        self, writer: Ledger, history: History, operations: Operations, tell: Callable[[str], None]
    ) -> None:
        self._writer, self._history, self._operations, self._tell = writer, history, operations, tell
        self._address = operations.timestamp_url or ""
        self._tree, self._end = Tree(), START

    def stamp_the_registration(self) -> None:
        """This is the one token that a run cannot do without."""
        if not self._address:
            return
        self._history.catch_up()
        counts = self._history.state.counts
        if not (counts["study.stamped"] or counts["run.started"]):
            self._stamp("The plan is registered, and no call was made. Type the same command to try again.")

    def stamp_the_end(self) -> None:
        self.try_to_stamp("The study's end is not stamped. Run the study again to stamp it.")

    def try_to_stamp(self, advice: str) -> None:
        try:
            self._stamp(advice)
        except NoStamp as error:
            self._tell(str(error))

    @contextmanager
    def at_intervals(self) -> Generator[None]:
        done = threading.Event()

        def keep_stamping() -> None:
            with suppress(StudyLedgerError, OSError):  # a fault of the ledger, which the run reports itself
                while not done.wait(self._operations.timestamp_minutes * 60):
                    self.try_to_stamp("The run goes on.")

        thread = threading.Thread(target=keep_stamping, daemon=True)
        if self._address:
            thread.start()
        try:
            yield
        finally:
            done.set()
            if self._address:
                thread.join()

    def _stamp(self, advice: str) -> None:
        if not is_due(self._history.path, self._operations):
            return
        import httpx

        from ..checkpoints.timestamps import query, seed_of, stated_time, written

        chain = verify(self._history.path, start=self._end).require()
        self._tree.extend(leaves(chain, self._end))
        self._end = chain.end
        checkpoint = Head(origin(chain), self._tree.size, self._tree.root()).encode()
        asked = query(checkpoint)
        try:
            token = self._post(asked.der)
            time = stated_time(token, checkpoint, asked.nonce)
            seed = None if self._history.state.seed else seed_of(token)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise NoStamp(
                f"The timestamp authority at {self._address} gave no token: {cause}. {advice}"
            ) from None
        data = {
            "authority": self._address,
            "time": written(time),
            "checkpoint": checkpoint,
            "token": b64encode(token).decode(),
            "seed": seed,
        }
        self._writer.append("study.stamped", data)

    def _post(self, body: bytes) -> bytes:
        import httpx

        headers = {"content-type": "application/timestamp-query"}
        wait = min(WAIT_SECONDS, self._operations.timeout_seconds)
        deadline, token = monotonic() + wait, b""
        with (
            httpx.Client(timeout=wait, trust_env=not is_loopback(self._address)) as client,
            client.stream("POST", self._address, content=body, headers=headers) as reply,
        ):
            if reply.status_code != 200:
                raise ValueError(f"it answered with HTTP {reply.status_code}")
            for piece in reply.iter_bytes():
                token += piece
                if len(token) > MAX_TOKEN_BYTES or monotonic() > deadline:
                    raise ValueError("its reply does not end")
        return token
