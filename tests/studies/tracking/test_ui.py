import socket

from driving import call


def test_a_busy_port_fails_before_any_link_is_printed(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = call("ui", "--home", home, "--port", taken.getsockname()[1])
    assert result.exit_code == 2 and "--port" in result.stderr
    assert "http" not in result.output
