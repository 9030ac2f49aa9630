import errno
import socket

import pytest

from tidelog.shared.ports import check_free


@pytest.mark.parametrize("binds_as_on_macos", [False, True])
def test_a_port_is_free_only_once_its_listener_has_gone(binds_as_on_macos, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port, bind = other.getsockname()[1], socket.socket.bind
        if binds_as_on_macos:
            monkeypatch.setattr(socket.socket, "bind", lambda self, at: bind(self, (at[0], 0)))
        with pytest.raises(OSError, match="in use") as refusal:
            check_free("127.0.0.1", port)
        assert refusal.value.errno == errno.EADDRINUSE
    check_free("127.0.0.1", port)
