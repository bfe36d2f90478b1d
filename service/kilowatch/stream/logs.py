"""Structured logs on stderr, with every secret of the settings blanked out."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import structlog
from structlog.typing import EventDict, Processor

from kilowatch.settings import Settings

HIDDEN = "[hidden]"
# Addresses and user names stay: an error cannot be mended without them.
SECRET_PROPERTY = re.compile(r"password|passphrase|secret|jaas|key\.pem|oauthbearer\.config")
# Not urlsplit: a malformed URL, which gets quoted in errors, must be covered too.
URL_PASSWORD = re.compile(r"//[^:/]*:(.+)@|[?&]password=([^&]+)")

_secrets: set[str] = set()


def _secrets_in(settings: Settings) -> Iterator[str]:
    for cluster in (settings.alerts, settings.notices, settings.output):
        for name, value in cluster.kafka.items():
            if SECRET_PROPERTY.search(name):
                yield value.get_secret_value()
    if settings.store.url:
        for found in URL_PASSWORD.finditer(settings.store.url.get_secret_value()):
            yield (password := found[1] or found[2])
            yield unquote(password)


def redact(text: str) -> str:
    """Blank out the secrets of the settings that `configure_logging` was given."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def _redacted(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return redact(str(value))


def _redact_event(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {key: _redacted(value) for key, value in event.items()}


def configure_logging(settings: Settings, level: str | None = None) -> None:
    """Send structlog's lines, the libraries' and Python's warnings one way. JSON off a terminal."""
    _secrets.update(filter(None, _secrets_in(settings)))
    level = level or settings.log.level
    on_terminal = sys.stderr.isatty()
    common: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *common],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _redact_event,
                structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
                if on_terminal
                else structlog.processors.JSONRenderer(),
            ],
        )
    )
    # Other libraries speak only of trouble: at debug level numba prints every bytecode it reads.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in ("kilowatch", "librdkafka"):
        logging.getLogger(name).setLevel(level.upper())
    logging.captureWarnings(True)
