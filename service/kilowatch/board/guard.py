"""Which requests are answered, and what a browser may do with the answer."""

import re
from collections.abc import Collection
from http import HTTPStatus
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_REFUSAL = "The board does not answer to this name. Use its IP address, or --allow-host NAME.\n"


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host).lower()


class Guard:
    """Any site can point its own name at our address (DNS rebinding), so a name must be known.

    An IP address cannot be rebound, so any is accepted.
    """

    def __init__(self, app: ASGIApp, host_names: Collection[str]) -> None:
        self._app = app
        self._names = {"localhost", *map(_without_port, host_names)}

    def _is_ours(self, host: str) -> bool:
        try:
            ip_address(host.removeprefix("[").removesuffix("]"))
        except ValueError:
            return host in self._names
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        is_ours = self._is_ours(_without_port(Headers(scope=scope).get("host", "")))
        app = self._app if is_ours else PlainTextResponse(_REFUSAL, HTTPStatus.MISDIRECTED_REQUEST)
        await app(scope, receive, send_with_headers)
