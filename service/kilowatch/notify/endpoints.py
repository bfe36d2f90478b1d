"""Sending through Apprise."""

import logging
from collections.abc import Mapping

from apprise import Apprise, NotifyFormat
from pydantic import SecretStr

from kilowatch.errors import KilowatchError
from kilowatch.notify.messages import Message

SEND_TIMEOUT_S = 30  # for the whole of one message; Apprise gives each socket operation 4 s


class Endpoint:
    def __init__(self, name: str, url: SecretStr) -> None:
        self.name = name
        self._apprise = Apprise()
        # Its complaints about a bad URL quote the URL.
        complaints = logging.getLogger("apprise")
        complaints.disabled = True
        try:
            service = Apprise.instantiate(url.get_secret_value())
        finally:
            complaints.disabled = False
        if service is None:
            raise KilowatchError(
                f"notify.urls.{name} is not a URL that Apprise accepts; for a webhook at "
                "https://host/path, write jsons://host/path. See docs/notify.md."
            )
        self._apprise.add(service)

    def send(self, message: Message) -> bool:
        return bool(
            self._apprise.notify(
                message.body, message.title, body_format=NotifyFormat.TEXT, timeout=SEND_TIMEOUT_S
            )
        )


def open_endpoints(urls: Mapping[str, SecretStr]) -> list[Endpoint]:
    if not urls:
        raise KilowatchError(
            'nobody to notify: under [notify.urls] in the settings write NAME = "Apprise URL", '
            "or set KILOWATCH_NOTIFY__URLS__NAME. See docs/notify.md."
        )
    return [Endpoint(name, url) for name, url in urls.items()]
