"""Two APIs on loopback that cost next to nothing: `python server.py LATENCY` prints its address.

GET /counts gives what it has seen since the last such request.
"""

import asyncio
import json
import random
import re
import sys
import time

import workload

LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def response(body):
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )


REPLIES = {
    b"/v1/messages": [response(workload.answer(random.Random(i))) for i in range(997)],
    b"/v1/chat/completions": [
        response(workload.answer(random.Random(i), workload.completion)) for i in range(997)
    ],
}


class Counts:
    def __init__(self):
        self.reset()

    def reset(self):
        self.calls = self.waiting = self.most_at_once = 0
        self.first_call, self.cpu = None, time.process_time()


class Connection(asyncio.Protocol):
    def __init__(self, counts, latency):
        self.counts, self.latency, self.buffer = counts, latency, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        if not complete or ((length := LENGTH.search(head)) and len(body) < int(length[1])):
            return
        self.buffer, counts = b"", self.counts
        if replies := REPLIES.get(head.split(b" ", 2)[1].partition(b"?")[0]):
            counts.calls += 1
            counts.waiting += 1
            counts.most_at_once = max(counts.most_at_once, counts.waiting)
            counts.first_call = counts.first_call or time.monotonic()
            asyncio.get_running_loop().call_later(
                self.latency, self.reply, replies[counts.calls % len(replies)]
            )
        else:
            seen = {**vars(counts), "cpu": time.process_time() - counts.cpu}
            self.transport.write(response(json.dumps(seen).encode()))
            counts.reset()

    def reply(self, content):
        self.counts.waiting -= 1
        self.transport.write(content)


async def serve(latency):
    loop, counts = asyncio.get_running_loop(), Counts()
    server = await loop.create_server(lambda: Connection(counts, latency), "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with the process that started it.


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
