"""What keeps the page private. Every request passes here before it reaches a route."""

from collections.abc import Iterable
from dataclasses import dataclass
from secrets import compare_digest
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug import Request, Response

LOOPBACK = "127.0.0.1"
NO_FRAMES = "frame-ancestors 'none'"
FOR_DOCUMENTS = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; {NO_FRAMES}"
"""The content security policy of a sheet to print, which holds all that it needs."""

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
        f"connect-src 'self'; form-action 'self'; base-uri 'none'; {NO_FRAMES}"
    ),
    # The address holds the key. With `no-referrer`, our own forms would come with no origin.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Guarded:
    """Serves `app` under `/key/`, to this machine's browser alone."""

    app: WSGIApplication
    key: str

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if why := self._refusal(Request(environ)):
            return Response(why, 403, HEADERS)(environ, start_response)
        environ["SCRIPT_NAME"] = f"/{self.key}"
        environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(f"/{self.key}")
        return self.app(environ, start_response)

    def _refusal(self, request: Request) -> str | None:
        # Another name that leads here may be a web site's, which has pointed it at this machine.
        own = f"{LOOPBACK}:{request.environ['SERVER_PORT']}".removesuffix(":80")
        if request.headers.get("Host") != own:
            return f"Refused. This page answers only at {LOOPBACK}."
        if not compare_digest(request.path.split("/")[1].encode(), self.key.encode()):
            return (
                "Refused. This address lacks the page's key, which is new each time wrf-studies "
                "starts. Use the tab that it opened, or start it again. Your work is kept."
            )
        origin = request.headers.get("Origin", f"http://{own}")
        sender = request.headers.get("Sec-Fetch-Site", "none")
        is_ours = origin == f"http://{own}" and sender in ("same-origin", "none")
        if request.method not in ("GET", "HEAD") and not is_ours:
            return "Refused. Another site asked for this change."
        return None
