"""What all pages share: their addresses, their headers, their errors and their downloads."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from flask import (
    Blueprint,
    abort,
    current_app,
    g,
    make_response,
    redirect,
    render_template,
    request,
    send_file,
    url_for,
)
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from studies.app import guards
from studies.app.asking import ONE_AT_A_TIME
from studies.app.showing import Shown
from studies.app.sites import FIELDS, find_site, safe_name
from studies.app.wording import in_page_words
from studies.app.workbooks import workbook
from studies.findings import OpenPointError, no_answer, texts
from wrf.errors import InputError

ROWS_ON_A_PAGE = 200
MOST_TYPED = 5_000_000
"""In bytes."""

front = Blueprint("front", __name__)
of_site = Blueprint("site", __name__, url_prefix=f"/<any({', '.join(FIELDS)}):field>/<slug>")


@front.after_app_request
def _with_headers(response: Response) -> Response:
    for name, value in guards.HEADERS.items():
        response.headers.setdefault(name, value)
    return response


@front.app_errorhandler(InputError)
@front.app_errorhandler(OSError)
@front.app_errorhandler(HTTPException)
def _trouble(error: Exception) -> ResponseReturnValue:
    status, text = 400, str(error)
    if isinstance(error, OpenPointError):
        text = " ".join([no_answer(error.findings), *texts(error.findings)])
    elif isinstance(error, OSError):
        text = f"{error.strerror}: {error.filename}."
    elif isinstance(error, HTTPException):
        status = error.code or 500
        text = {
            404: "There is no such page. Its site may have been moved or renamed.",
            413: "That is too large to be sent.",
            500: "wrf-studies has met a fault of its own. Its window has the details.",
        }.get(status, "The page did not understand that request.")
    return show("message", title="That did not work", text=text), status


def show(template: str, tables: Sequence[Shown] = (), **values: Any) -> Response:
    """The page; or, if its address asks to save one of its `tables`, that as a workbook."""
    if (title := request.args.get("save")) is not None and tables:
        table = next((each for each in tables if each.title == title), None) or abort(404)
        notes = map(worded, [table.title, *values.get("notes", ())])
        return download(workbook(table.headings, table.rows, notes), title, ".xlsx")
    return make_response(render_template(f"{template}.html.jinja", site=g.get("site"), **values))


def download(content: bytes, name: str, suffix: str, to_save: bool = True) -> Response:
    name = f"{safe_name(g.site.name)}, {safe_name(name)}, {date.today()}{suffix}"
    response = send_file(io.BytesIO(content), as_attachment=to_save, download_name=name)
    # A browser's own viewer of PDF counts as a plug-in, which a stricter policy would stop.
    policy = guards.NO_FRAMES if suffix == ".pdf" else guards.FOR_DOCUMENTS
    response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-store"})
    return response


def worded(text: str) -> str:
    if "site" in g:  # the user knows their files by name, not by where the page keeps them
        text = re.sub(rf"{re.escape(str(g.site.folder))}[/\\]([a-z]+[/\\])?", "", text)
    text = in_page_words(text, g.get("labels", {}))
    return text.replace("on the Sheet page", "on this page") if g.get("is_on_sheet") else text


def here(**changes: object) -> str:
    """This page's address, with these changes to its query."""
    kept = {name: value for name, value in request.args.items() if name not in ("done", "changed")}
    query = urlencode(kept | changes)
    return url_for(request.endpoint or "", **(request.view_args or {})) + (
        f"?{query}" if query else ""
    )


def go(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)


@of_site.url_value_preprocessor
def _find_site(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    assert values is not None
    home = current_app.config["HOME"]
    g.site = find_site(home, values.pop("field"), values.pop("slug")) or abort(404)


@of_site.url_defaults
def _name_site(_endpoint: str, values: dict[str, Any]) -> None:
    if "slug" not in values:
        values |= {"field": g.site.field, "slug": g.site.slug}


def in_turn(view: Callable[..., ResponseReturnValue]) -> Callable[..., ResponseReturnValue]:
    """For a view that reads sheets or asks a model. It is given the site."""

    @wraps(view)
    def waiting(**values: Any) -> ResponseReturnValue:
        with ONE_AT_A_TIME:
            from wrf.tables.table import MAX_BYTES

            request.max_content_length = MAX_BYTES + MOST_TYPED
            try:
                return view(g.site, **values)
            except RequestEntityTooLarge:
                too_large = f"That file is over the limit of {MAX_BYTES:,} bytes."
                return show("message", title="That did not work", text=too_large), 413

    return waiting


def upload_of(name: str) -> tuple[str, Any] | None:
    file = request.files.get(name)
    return (file.filename, file.stream) if file and file.filename else None
