"""The command that serves the page."""

import logging
import secrets
import signal
import threading
import webbrowser
from pathlib import Path

import click
from werkzeug.serving import make_server

from studies.app.asking import warm_up
from studies.app.guards import LOOPBACK
from studies.app.pages.server import create_app
from studies.app.runs import Programs


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Print the address, and do not open it.")
@click.option(
    "--home",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of your sites and laboratories.  [default: the current one]",
)
def serve(port: int, no_browser: bool, home: Path) -> None:
    """Open a page, for this machine only, that goes from your sheet to an answer to sign."""
    home = home.expanduser().resolve()
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"Cannot make the folder {home}: {error.strerror}.") from error
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # its log would repeat the key
    key, programs = secrets.token_urlsafe(24), Programs()
    app = create_app(home, key, programs, stop=lambda: server.shutdown())
    server = make_server(LOOPBACK, port, app, threaded=True)
    address = f"http://{LOOPBACK}:{server.port}/{key}/"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo(address)
    click.echo(f"Your sites are kept in {home}. Ctrl-C stops the page.", err=True)
    threading.Thread(target=warm_up, daemon=True).start()
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    try:
        server.serve_forever()
    finally:
        programs.stop_all()
