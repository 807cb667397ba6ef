"""The web page's server: its command, its routes, its list of sites, and its access checks.

Every URL's path starts with a random key, which is new each time the server starts. A site is a
folder of one blasting site or backfill laboratory, and its slug is its name in a URL. Its field is
blasting or backfill.
"""

import gc
import logging
import secrets
import signal
import threading
import webbrowser
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from flask import Flask, abort, current_app, g, request
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import make_server

from studies.app.questions import QUESTIONS
from studies.app.rendering import (
    NO_FRAMES,
    redirect_to,
    redirect_to_answer,
    render_screen,
    reworded,
    this_url,
)
from studies.app.runs import LOOPBACK, Subprocesses
from studies.app.sites import (
    FIELDS,
    SAMPLES,
    SUFFIXES,
    create_site,
    find_site,
    sample_site,
    sites_in,
)
from studies.findings import OpenPointError, no_answer_sentence, texts
from wrf.errors import InputError, describe_os_error
from wrf.paths import full_path

_SITE_ROUTE = f"/<any({', '.join(FIELDS)}):field>/<slug>"
_SITE_VIEWS = [
    # The URL's path within a site, its methods, and the module and function that answer it.
    ("/", "GET POST", "sheet_page", "sheet"),
    ("/settle", "POST", "open_points", "settle"),
    ("/receptors", "GET POST", "receptors_page", "receptors"),
    ("/ask/<name>", "GET", "question_page", "question"),
    ("/ask/<name>", "POST", "question_page", "ask"),
    ("/ask/<name>/<output_name>", "GET", "question_page", "output"),
    ("/study", "GET POST", "study_page", "study"),
    ("/study/report", "GET", "study_page", "report"),
    ("/study/mlflow", "GET POST", "study_page", "mlflow"),
]
MODULES_TO_IMPORT_AHEAD = (
    "studies.runs.scoring",
    "studies.blasting.field",
    "studies.backfill.field",
    "studies.backfill.present.tables",
    "studies.blasting.present.printouts",
    "studies.app.question_page",
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
        f"connect-src 'self'; form-action 'self'; base-uri 'none'; {NO_FRAMES}"
    ),
    # The URL holds the key, so other web sites must not get it as a referrer. `no-referrer` would
    # also remove the origin of this page's own forms, which `_refuse_other_origins` checks.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MESSAGE_BY_STATUS = {
    404: "There is no such page. Its site may have been moved or renamed.",
    413: "That is too large to be sent.",
    500: "wrf-studies has met a fault of its own. Its window has the details.",
}
_MISSING_KEY_MESSAGE = (
    "Refused. This address lacks the page's key, which is new each time wrf-studies starts. Use "
    "the tab that it opened, or start it again. Your work is kept."
)
_MAX_FORM_BYTES = 5_000_000
_MAX_ROWS_SHOWN = 200  # of one table on a screen
_REQUEST_LOCK = threading.Lock()
"""Held by the `_SITE_VIEWS` and by slow imports, since Matplotlib and half-imported modules are not
thread-safe."""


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
    home = full_path(home)
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"Cannot make the folder {home}: {error.strerror}.") from error
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # its log would repeat the key
    key = secrets.token_urlsafe(24)
    subprocesses = Subprocesses()
    app = create_app(home, key, subprocesses, stop=lambda: server.shutdown())
    server = make_server(LOOPBACK, port, app, threaded=True)
    address = f"http://{LOOPBACK}:{server.port}/{key}/"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo(address)
    click.echo(f"Your sites are kept in {home}. Ctrl-C stops the page.", err=True)
    threading.Thread(target=_import_ahead, daemon=True).start()
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    try:
        server.serve_forever()
    finally:
        subprocesses.stop_all()


def create_app(
    start_folder: Path, key: str, subprocesses: Subprocesses, stop: Callable[[], object]
) -> Flask:
    """The page over the sites in `start_folder`, which answers only under `/key/`."""
    app = Flask("studies.app")
    app.config.update(START_FOLDER=start_folder, SUBPROCESSES=subprocesses, STOP=stop)
    app.config.update(MAX_CONTENT_LENGTH=_MAX_FORM_BYTES, MAX_FORM_MEMORY_SIZE=_MAX_FORM_BYTES)
    app.jinja_options = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    app.add_template_filter(reworded)
    app.jinja_env.globals |= {"QUESTIONS": QUESTIONS, "SUFFIXES": SUFFIXES, "this_url": this_url}
    app.jinja_env.globals |= {"no_answer_sentence": no_answer_sentence, "MAX_ROWS": _MAX_ROWS_SHOWN}
    app.add_url_rule("/", "sites", _sites_screen, methods=["GET", "POST"])
    app.add_url_rule("/stop", "stop", _stop, methods=["POST"])
    app.add_url_rule(f"{_SITE_ROUTE}/study/progress", "progress", _progress)
    for path, methods, module, function in _SITE_VIEWS:
        view = partial(_call_site_view, module, function)
        app.add_url_rule(_SITE_ROUTE + path, function, view, methods=methods.split())
    app.before_request(_refuse_other_origins)
    app.before_request(_load_site_from_url)
    app.url_defaults(_add_site_to_url)
    app.after_request(_add_security_headers)
    for error_type in (InputError, OSError, HTTPException):
        app.register_error_handler(error_type, _error_screen)
    # A path that starts with the key goes to Flask, and any other path gets the refusal.
    refusal = Response(_MISSING_KEY_MESSAGE, 403, _SECURITY_HEADERS)
    mounts: dict[str, Any] = {f"/{key}": app.wsgi_app}
    app.wsgi_app = DispatcherMiddleware(refusal, mounts)  # type: ignore[method-assign]
    return app


def _refuse_other_origins() -> Response | None:
    """Refuse a request for another host name, and a change that another web site asks for."""
    # A web site can point its own host name at this machine (DNS rebinding).
    expected_host = f"{LOOPBACK}:{request.environ['SERVER_PORT']}".removesuffix(":80")
    if request.headers.get("Host") != expected_host:
        return Response(f"Refused. This page answers only at {LOOPBACK}.", 403)
    expected_origin = f"http://{expected_host}"
    origin = request.headers.get("Origin", expected_origin)
    fetch_site = request.headers.get("Sec-Fetch-Site", "none")
    is_same_origin = origin == expected_origin and fetch_site in ("same-origin", "none")
    if request.method not in ("GET", "HEAD") and not is_same_origin:
        return Response("Refused. Another site asked for this change.", 403)
    return None


def _add_security_headers(response: Response) -> Response:
    for name, value in _SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _import_ahead() -> None:
    """Import what the questions need, while the user reads the list of sites."""
    for module in MODULES_TO_IMPORT_AHEAD:
        with _REQUEST_LOCK:
            import_module(module)
    gc.freeze()  # so that garbage collection does not scan those modules during an answer


def _load_site_from_url() -> None:
    """Take the field and the slug out of the view's arguments, and put their site in `g.site`."""
    view_arguments = request.view_args or {}
    if "slug" in view_arguments:
        field, slug = view_arguments.pop("field"), view_arguments.pop("slug")
        g.site = find_site(current_app.config["START_FOLDER"], field, slug) or abort(404)


def _add_site_to_url(endpoint: str, url_values: dict[str, Any]) -> None:
    if "slug" not in url_values and current_app.url_map.is_endpoint_expecting(endpoint, "slug"):
        url_values |= {"field": g.site.field, "slug": g.site.slug}


def _call_site_view(module: str, function: str, **url_values: str) -> ResponseReturnValue:
    """Import a site's view and call it, with the size limit raised to allow an upload."""
    with _REQUEST_LOCK:
        from wrf.tables.table import MAX_BYTES

        request.max_content_length = MAX_BYTES + _MAX_FORM_BYTES
        try:
            return getattr(import_module(f"studies.app.{module}"), function)(g.site, **url_values)
        except RequestEntityTooLarge:
            too_large = f"That file is over the limit of {MAX_BYTES:,} bytes."
            return render_screen("message", title="That did not work", text=too_large), 413


def _sites_screen() -> ResponseReturnValue:
    """List the sites. A form on this screen adds a site or opens a sample."""
    folder, form = current_app.config["START_FOLDER"], request.form
    mistake = ""
    if sample := SAMPLES.get(form.get("sample", "")):
        with _REQUEST_LOCK:
            g.site = sample_site(folder, sample)
        first_question = next(iter(sample.form_values))
        return redirect_to_answer(first_question, sample.form_values[first_question])
    if form.get("field") in FIELDS:
        try:
            g.site = create_site(folder, form["field"], form.get("name", ""))
            return redirect_to("sheet")
        except InputError as refusal:
            mistake = str(refusal)
    sites = sites_in(folder)
    page = render_screen("sites", sites=sites, samples=SAMPLES, folder=folder, mistake=mistake)
    return page, 400 if mistake else 200


def _progress() -> ResponseReturnValue:
    """The state of the site's run, as JSON. It does not wait for `_REQUEST_LOCK`."""
    return asdict(current_app.config["SUBPROCESSES"].progress(g.site))


def _stop() -> ResponseReturnValue:
    # The server stops a second later, so that the browser can still fetch the style sheet.
    threading.Timer(1, current_app.config["STOP"]).start()
    text = "Your work is kept. You can close this tab."
    return render_screen("message", title="wrf-studies has stopped", text=text, has_stopped=True)


def _error_screen(error: Exception) -> ResponseReturnValue:
    status, text = 400, str(error)
    if isinstance(error, OpenPointError):
        text = " ".join([no_answer_sentence(error.findings), *texts(error.findings)])
    elif isinstance(error, OSError):
        text = describe_os_error(error)
    elif isinstance(error, HTTPException):
        status = error.code or 500
        text = _MESSAGE_BY_STATUS.get(status, "The page did not understand that request.")
    return render_screen("message", title="That did not work", text=text), status
