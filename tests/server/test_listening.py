"""The socket of the server, the gateway and the proxy."""

import socket

from interlock.server.listening import listen


def test_a_replys_body_does_not_wait_for_the_acknowledgement_of_its_head():
    with listen("127.0.0.1", 0).listener as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
