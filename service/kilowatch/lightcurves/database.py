"""The connection to Redis, alone or as a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError, RedisClusterException
from redis.retry import Retry

from kilowatch.errors import KilowatchError, UnavailableError
from kilowatch.times import SECONDS_PER_DAY

TIMEOUT_S = 10
Command = Sequence[Any]


def script(source: str, keys: Sequence[str], arguments: Sequence[Any]) -> Command:
    """Scripts are sent whole: they are short, and a restarted server has forgotten them."""
    return ("EVAL", source, len(keys), *keys, *arguments)


def seconds(days: float) -> int:
    return max(1, round(days * SECONDS_PER_DAY))


@contextmanager
def _unavailable_on_failure() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise UnavailableError("the store is full: raise Redis's maxmemory") from None
    except (redis.RedisError, RedisClusterException) as error:
        # A pipeline's error starts with the command and its data.
        cause = str(error).rpartition("of pipeline caused error: ")[2]
        raise UnavailableError(f"cannot use the store: {cause[:200]}") from None


class _Packer:
    """redis-py would first convert each argument in Python, which hiredis does itself."""

    def pack(self, name: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]


class Database:
    """Safe to share between threads. It connects on first use, and again after any failure."""

    def __init__(self, url: str, *, cluster: bool, prefix: str) -> None:
        try:
            redis.connection.parse_url(url)
        except ValueError:
            raise KilowatchError(
                "store.url is not a redis://, rediss:// or unix:// URL; "
                "special characters in a password must be percent-encoded"
            ) from None
        self.prefix = prefix
        self._url, self._cluster = url, cluster
        self._client: Any = None

    def _connected(self) -> Any:
        if self._client is None:
            kind: Any = redis.RedisCluster if self._cluster else redis.Redis
            self._client = kind.from_url(
                self._url,
                socket_timeout=TIMEOUT_S,
                socket_connect_timeout=TIMEOUT_S,
                retry=Retry(NoBackoff(), 1),  # for a stale connection; every command is repeatable
                protocol=2,
                command_packer=_Packer(),
            )
        return self._client

    def run(self, commands: Sequence[Command], *, atomic: bool = False) -> list[Any]:
        """The commands' replies, after one round trip.

        The keys of each must share a slot, and those of all if they are to be `atomic`.
        """
        if not commands:
            return []
        with _unavailable_on_failure():
            pipeline = self._connected().pipeline(transaction=atomic)
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def call(self, *command: Any) -> Any:
        return self.run([command])[0]

    def info(self) -> list[dict[str, Any]]:
        """INFO of each primary node."""
        with _unavailable_on_failure():
            client = self._connected()
            if not self._cluster:
                return [client.info()]
            return [client.info(target_nodes=node) for node in client.get_primaries()]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
