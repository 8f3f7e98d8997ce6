"""The inner loop of `verify`: pass over sound lines as fast as possible, and stop at any other.

Worker processes run this file as a script, so it imports only the standard library.
"""

import sys
from binascii import hexlify
from hashlib import sha256
from typing import BinaryIO

BUFFER_BYTES = 2**18


def scan(file: BinaryIO, seq: int, head: str, last_seq: int, limit: int) -> tuple[int, int, str]:
    """Read on from the start of line `seq + 1`, up to line `last_seq`, through lines of under `limit` bytes.

    Returns the offset, seq and hash after the last line that passed.
    """
    readline, offset, prev = file.readline, file.tell(), head.encode()
    for number in range(seq + 1, last_seq + 1):
        line = readline(limit)
        digest = hexlify(sha256(line[:-76]).digest())
        if not line.endswith(b',"prev":"%b","hash":"%b"}\n' % (prev, digest)):
            digest = hexlify(sha256(line[:-77]).digest())
            if not line.endswith(b',"prev":"%b","hash":"%b"}\r\n' % (prev, digest)):
                break
        if not line.startswith(b'{"seq":%d,"time":"' % number):
            break
        offset += len(line)
        seq, prev = number, digest
    return offset, seq, prev.decode()


if __name__ == "__main__":
    _, path, offset, seq, head, last_seq, limit = sys.argv
    with open(path, "rb", buffering=BUFFER_BYTES) as ledger:
        ledger.seek(int(offset))
        print(*scan(ledger, int(seq), head, int(last_seq), int(limit)))
