"""The loopback vendor's own life."""

import contextlib
import gc
import socket
import threading
from urllib.parse import urlsplit

from modelbay.testing import Canned, LoopbackVendor


def test_closing_drops_the_connections_that_arrive_at_that_moment():
    is_held_up, may_go_on = threading.Event(), threading.Event()

    def hold_up_the_vendor(request):
        is_held_up.set()
        may_go_on.wait(60)
        return Canned(end="stall")

    vendor = LoopbackVendor(hold_up_the_vendor)
    address = "127.0.0.1", urlsplit(vendor.url).port
    with socket.create_connection(address) as first:
        first.sendall(b"GET / HTTP/1.1\r\nhost: vendor\r\n\r\n")
        assert is_held_up.wait(60)
        with socket.create_connection(address, timeout=10) as late:
            threading.Timer(0.1, may_go_on.set).start()
            vendor.close()
            with contextlib.suppress(ConnectionResetError):
                assert late.recv(1) == b""
    gc.collect()  # a socket that was left open would warn, and so fail the test
