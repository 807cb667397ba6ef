import socket
import webbrowser

import pytest
from driving import CLEAN, QUICK, answer, call, free_port

from wrf.tracking import ui


def test_a_busy_port_fails_before_any_link_is_printed(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = call("ui", "--home", home, "--port", taken.getsockname()[1])
    assert result.exit_code == 2 and "--port" in result.stderr
    assert "http" not in result.output


@pytest.mark.parametrize("flags", [[], ["--no-browser"]])
def test_the_links_are_printed_and_the_first_opens_unless_declined(finished, monkeypatch, flags):
    opened, port = [], free_port()
    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr(ui, "start_server", lambda database, port: None)
    monkeypatch.setattr(ui, "wait_for", lambda server, port, when_up: when_up())
    result = call("ui", "--home", finished[0], "--port", port, *flags)
    links = [link.replace(":5000", f":{port}") for link in finished[1]["links"].values()]
    assert result.exit_code == 0 and all(link in result.stderr for link in links)
    assert opened == ([] if flags else links[:1])


def test_a_run_prints_the_port_that_is_being_served_and_otherwise_the_usual_one(home, monkeypatch):
    command, port, meanwhile = ("--data", CLEAN, *QUICK, "--home", home), free_port(), []
    monkeypatch.setattr(ui, "start_server", lambda database, port: None)
    monkeypatch.setattr(ui, "wait_for", lambda *_: meanwhile.append(call(*command).stdout))
    call("ui", "--home", home, "--port", port)
    assert f"127.0.0.1:{port}/" in meanwhile[0] and ":5000/" not in meanwhile[0]
    assert all(":5000/" in link for link in answer(*command)["links"].values())
    (home / "site.toml").write_text("port = 5600")
    assert all(":5600/" in link for link in answer(*command)["links"].values())
