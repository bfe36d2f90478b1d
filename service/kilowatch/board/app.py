"""The board's addresses. Each answers GET and HEAD only."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial
from http import HTTPStatus
from urllib.parse import quote

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from kilowatch.board import formats, sky
from kilowatch.board.guard import Guard
from kilowatch.board.pages import Clock, Page, Pages, UnknownEventError
from kilowatch.classify.ranker import RECOMMENDED_THRESHOLD
from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.gw.export import candidates_csv
from kilowatch.gw.store import StaleRevisionError
from kilowatch.stream.explain import UnknownObjectError
from kilowatch.stream.logs import redact
from kilowatch.text import printable
from kilowatch.times import jd_from_unix

USUAL_ROWS, MOST_ROWS = 100, 1000


def _templates(pages: Pages) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (formats.area, formats.duration, formats.link, formats.number, formats.percent)
    templates.filters |= {each.__name__: each for each in (*filters, formats.utc, printable)}
    templates.filters |= {"redact": redact, "place": "{:.2%}".format}
    templates.globals |= {
        "sexagesimal": formats.sexagesimal,
        "broker_links": (lambda _: {}) if pages.simulated else formats.broker_links,
        "simulated": pages.simulated,
        "follower": pages.follower,
        "cuts": pages.settings.gw,
        "threshold": RECOMMENDED_THRESHOLD,
        "sky": sky,
        "most_rows": MOST_ROWS,
    }
    for name in templates.list_templates():
        templates.get_template(name)  # compiles it now, not while someone waits
    return templates


def _positive(request: Request, name: str, default: float) -> float:
    try:
        if (value := float(request.query_params.get(name, default))) > 0:
            return value
    except ValueError:
        pass
    raise HTTPException(HTTPStatus.BAD_REQUEST, f"{name} must be a number above 0.")


def _overview(pages: Pages, clock: Clock, _: Request) -> Page:
    return pages.overview(clock)


def _event(pages: Pages, clock: Clock, request: Request) -> Page:
    rows = math.ceil(min(_positive(request, "rows", USUAL_ROWS), MOST_ROWS))
    return pages.event(clock, request.query_params.get("id", "")) | {"rows": rows}


def _object(pages: Pages, clock: Clock, request: Request) -> Page:
    name = request.query_params.get("id", "").strip()  # a pasted name often brings a space along
    days = _positive(request, "days", math.inf)
    return pages.object(clock, name, days) | {"days": days}


def make_app(pages: Pages, host_names: Collection[str]) -> Starlette:
    templates = _templates(pages)

    def render(name: str, page: Page, status: int = HTTPStatus.OK) -> Response:
        template = templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(page, read_jd=jd_from_unix(time.time())), status)

    def show(
        name: str, read: Callable[[Pages, Clock, Request], Page], request: Request
    ) -> Response:
        while True:
            try:
                clock = pages.clock()
                return render(name, read(pages, clock, request) | {"clock": clock})
            except StaleRevisionError:
                continue

    def download(request: Request) -> Response:
        pages.clock()  # refuses a store of other programmes
        event_id = request.query_params.get("id", "")
        name = f"{'simulated-' * pages.simulated}{quote(event_id, safe='')}-candidates.csv"
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(candidates_csv(pages.candidates(event_id)), 200, headers, "text/csv")

    def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, cause = HTTPStatus(error.status_code), error.detail
        elif isinstance(error, UnknownEventError | UnknownObjectError):
            status, cause = HTTPStatus.NOT_FOUND, str(error)
        else:
            status, cause = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        heading = "The store is away" if isinstance(error, UnavailableError) else status.phrase
        page = {"status": status, "heading": heading, "cause": cause, "clock": None}
        return render("error", page, status)

    return Starlette(
        routes=[
            Route("/", partial(show, "overview", _overview)),
            Route("/event", partial(show, "event", _event)),
            Route("/object", partial(show, "object", _object)),
            Route("/candidates.csv", download),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
        middleware=[Middleware(Guard, host_names), Middleware(GZipMiddleware, compresslevel=1)],
        exception_handlers={HTTPException: refuse, KilowatchError: refuse},
    )
