"""An HTTP proxy on loopback, for tunnels and plain requests. It connects to 127.0.0.1 and to nothing else."""

import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class LoopbackProxy(socketserver.ThreadingTCPServer):
    """Use it as a context manager.

    Attributes:
        url: Its origin.
        seen: For each connection: the method, the port that was asked for, and any `Proxy-Authorization`.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.seen = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def carried(self, url):
        """How many connections it has made to the server at `url`."""
        return sum(port == urlsplit(url).port for _, port, _ in self.seen)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client, data = self.request, b""
        while b"\r\n\r\n" not in data:
            if not (more := client.recv(65536)):
                return
            data += more
        first, *lines = data.partition(b"\r\n\r\n")[0].decode().split("\r\n")
        method, target, _ = first.split()
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        self.server.seen.append((method, address.port, headers.get("proxy-authorization")))
        if address.hostname != "127.0.0.1":
            client.sendall(b"HTTP/1.1 403 Loopback only\r\ncontent-length: 0\r\n\r\n")
            return
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", address.port)) as server:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                server.sendall(data)
            _copy_both_ways(client, server)


def _copy_both_ways(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
