"""The first page: the sites, a new one, and the samples."""

from __future__ import annotations

import threading

from flask import current_app, g, request
from flask.typing import ResponseReturnValue

from studies.app.asking import ONE_AT_A_TIME
from studies.app.pages.frame import front, go, show
from studies.app.pages.question import to_answer
from studies.app.samples import SAMPLES, sample_site
from studies.app.sites import FIELDS, create_site, sites_in
from wrf.errors import InputError


@front.route("/", methods=["GET", "POST"])
def sites() -> ResponseReturnValue:
    home, form, mistake = current_app.config["HOME"], request.form, ""
    if sample := SAMPLES.get(form.get("sample", "")):
        with ONE_AT_A_TIME:
            g.site = sample_site(home, sample)
        name, typed = next(iter(sample.typed.items()))
        return to_answer(name, typed)
    if form.get("field") in FIELDS:
        try:
            g.site = create_site(home, form["field"], form.get("name", ""))
            return go("site.sheet")
        except InputError as refusal:
            mistake = str(refusal)
    page = show("sites", sites=sites_in(home), samples=SAMPLES, home=home, mistake=mistake)
    return page, 400 if mistake else 200


@front.post("/stop")
def stop() -> ResponseReturnValue:
    text = "Your work is kept. You can close this tab."
    page = show("message", title="wrf-studies has stopped", text=text, is_last=True)
    # A moment later, so that the browser can still fetch this page's style.
    threading.Timer(1, current_app.config["STOP"]).start()
    return page
