"""A server that says exactly what a test wants, byte by byte, and a SOCKS proxy."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def read_request(connection):
    """The head and the body of the next request."""
    file, head = connection.makefile("rb"), b""
    while (line := file.readline()).strip():
        head += line
    length = head.lower().partition(b"content-length:")[2].split()[:1]
    return head, file.read(int(length[0]) if length else 0)


@contextmanager
def raw_server(talk):
    """Call `talk(connection)` on a thread for each connection. Yields the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                talk(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def accept_socks(connection):
    """Go through the greeting of a SOCKS 5 proxy, and return the name of the host that is asked for."""
    connection.recv(connection.recv(2, socket.MSG_WAITALL)[1], socket.MSG_WAITALL)
    connection.sendall(b"\x05\x00")
    host = connection.recv(connection.recv(5, socket.MSG_WAITALL)[4] + 2, socket.MSG_WAITALL)[:-2]
    connection.sendall(b"\x05\x00\x00\x01" + bytes(6))
    return host.decode()
