"""Having an RFC 3161 authority date a ledger while its study runs."""

import threading
from base64 import b64encode
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

import httpx

from ...schemas.errors import RunStopped, StudyLedgerError
from ...schemas.operations import Operations
from ..checkpoints.heads import Head, leaves, origin
from ..checkpoints.timestamps import MAX_TOKEN_BYTES, query, seed_of, stated_time, written
from ..log.format import START
from ..log.tree import Tree
from ..log.verify import verify
from ..log.writer import Ledger

WAIT_SECONDS = 15


class NoStamp(RunStopped):
    """The authority gave no token."""


class Stamper:
    def __init__(
        self, writer: Ledger, address: str, operations: Operations, tell: Callable[[str], None]
    ) -> None:
        self._writer, self._address, self._operations, self._tell = writer, address, operations, tell
        self._tree, self._end = Tree(), START
        self._last_stamp = 0

    def stamp(self, *, gives_seed: bool = False) -> None:
        """Log a token for all events so far, unless the last of them is a token of ours. Raises NoStamp."""
        chain = verify(Path(self._writer.path), start=self._end).require()
        self._tree.extend(leaves(chain, self._end))
        self._end = chain.end
        if self._end.seq == self._last_stamp:
            return
        checkpoint = Head(origin(chain), self._tree.size, self._tree.root()).encode()
        asked = query(checkpoint)
        try:
            token = self._post(asked.der)
            time = stated_time(token, checkpoint, asked.nonce)
            seed = seed_of(token) if gives_seed else None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise NoStamp(f"The timestamp authority at {self._address} gave no token: {cause}.") from None
        data = {
            "authority": self._address,
            "time": written(time),
            "checkpoint": checkpoint,
            "token": b64encode(token).decode(),
            "seed": seed,
        }
        seq = self._writer.append("study.stamped", data).seq
        self._last_stamp = seq if seq == self._end.seq + 1 else 0

    def try_to_stamp(self, advice: str) -> None:
        try:
            self.stamp()
        except NoStamp as error:
            self._tell(f"{error} {advice}")

    @contextmanager
    def at_intervals(self) -> Generator[None]:
        done = threading.Event()

        def keep_stamping() -> None:
            while not done.wait(self._operations.timestamp_minutes * 60):
                try:
                    self.try_to_stamp("The run goes on.")
                except (StudyLedgerError, OSError):  # a fault of the ledger, which the run reports itself
                    return

        thread = threading.Thread(target=keep_stamping, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _post(self, body: bytes) -> bytes:
        headers = {"content-type": "application/timestamp-query"}
        wait = min(WAIT_SECONDS, self._operations.timeout_seconds)
        deadline, token = monotonic() + wait, b""
        with httpx.stream("POST", self._address, content=body, headers=headers, timeout=wait) as reply:
            if reply.status_code != 200:
                raise ValueError(f"it answered with HTTP {reply.status_code}")
            for piece in reply.iter_bytes():
                token += piece
                if len(token) > MAX_TOKEN_BYTES or monotonic() > deadline:
                    raise ValueError("its reply does not end")
        return token
