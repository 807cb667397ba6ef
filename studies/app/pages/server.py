"""The pages as one application, behind its guards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from flask import Flask

from studies.app import guards
from studies.app.pages import first, question, receptors, sheet, study  # noqa: F401  (routes)
from studies.app.pages.frame import MOST_TYPED, ROWS_ON_A_PAGE, front, here, of_site, worded
from studies.app.questions import QUESTIONS
from studies.app.runs import Programs
from studies.app.uploads import SUFFIXES
from studies.app.wording import question_for
from studies.findings import no_answer


def create_app(home: Path, key: str, programs: Programs, stop: Callable[[], object]) -> Flask:
    """The page over the sites in `home`, which answers only under `/key/`."""
    app = Flask("studies.app")
    app.config.update(HOME=home, PROGRAMS=programs, STOP=stop)
    app.config.update(MAX_CONTENT_LENGTH=MOST_TYPED, MAX_FORM_MEMORY_SIZE=MOST_TYPED)
    app.jinja_options = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters |= {"worded": worded, "question": question_for, "as_dict": asdict}
    app.jinja_env.globals |= {"QUESTIONS": QUESTIONS, "SUFFIXES": SUFFIXES, "here": here}
    app.jinja_env.globals |= {"no_answer": no_answer, "MOST_ROWS": ROWS_ON_A_PAGE}
    app.register_blueprint(front)
    app.register_blueprint(of_site)
    app.wsgi_app = guards.Guarded(app.wsgi_app, key)  # type: ignore[method-assign]
    return app
