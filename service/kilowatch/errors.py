"""Failures that a person can mend. Commands print their message, without a traceback."""


class KilowatchError(Exception):
    """The message names the cause and, where it can, the cure."""


class BadInputError(KilowatchError):
    """A packet, notice, map or table that can never be read. In a stream, a dead letter."""


class UnavailableError(KilowatchError):
    """A server is away or full. The same work can succeed later."""
