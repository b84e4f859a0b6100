"""All that is said to Redis. The server needn't keep anything: after a restart, the learner publishes again."""

import contextlib
import importlib.util
import logging
import os
import secrets
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from arena.errors import DohyoError

PASSWORD_VARIABLE = "DOHYO_REDIS_PASSWORD"
BOARD, QUEUE = "dohyo:board", "dohyo:rollouts"
_TIMEOUT_SECONDS = 30
_log = logging.getLogger("dohyo")


class Broker:
    """A board that the learner writes and workers read, and a queue that runs the other way."""

    def __init__(self, url: str) -> None:
        if not importlib.util.find_spec("redis"):
            raise DohyoError("Workers need the redis extra. In Dohyo's folder, run: pip install '.[redis]'")
        import redis.backoff
        import redis.retry

        self.token, self._has_posted, self._is_down = secrets.token_hex(8), False, False
        self._errors = redis.exceptions
        url = url if "://" in url else f"redis://{url}"
        try:
            parts = urlsplit(url)
            has_password = ":" in url.partition("://")[2].rpartition("@")[0] or "password" in parse_qs(parts.query)
            self._redis: Any = redis.Redis.from_url(
                url,
                password=os.environ.get(PASSWORD_VARIABLE) or None,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=5,
                retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            )
            is_sound = bool(parts.hostname or parts.scheme == "unix")
        except (ValueError, TypeError):
            has_password = is_sound = False
        if has_password or not is_sound:  # without the URL, which may hold one
            raise DohyoError(f"Give --redis as redis://HOST:PORT/DATABASE, and any password in {PASSWORD_VARIABLE}.")
        self.url = url

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """Gives up the block, after a pause, if the server is away."""
        errors = self._errors
        try:
            yield
        except (errors.AuthenticationError, errors.NoPermissionError):
            raise DohyoError(f"Redis at {self.url} refused the password. Check {PASSWORD_VARIABLE}.") from None
        except (errors.ConnectionError, errors.TimeoutError):
            if not self._is_down:
                _log.warning("Redis at %s doesn't answer. Waiting for it.", self.url)
            self._is_down = True
            time.sleep(0.5)
        except errors.RedisError as error:
            # A server may quote the command that it refuses, and the first command holds the password.
            reason = str(error).replace(os.environ.get(PASSWORD_VARIABLE) or "\0", "...")
            raise DohyoError(f"Redis at {self.url} refused a command: {reason}") from None
        else:
            if self._is_down:
                _log.info("Redis is back.")
            self._is_down = False

    def read(self, *fields: str) -> list[bytes | None]:
        """These fields of the board, as they were at one moment."""
        return self._redis.hmget(BOARD, fields)

    def holds_board(self) -> bool:
        """False if this learner has yet to post, or the server has forgotten that it did."""
        (owner,) = self.read("learner")
        if self._has_posted and owner not in (None, self.token.encode()):
            raise DohyoError(f"Another learner has taken over {self.url}. Give each its own database, as in /1 and /2.")
        return owner == self.token.encode()

    def post(self, fields: dict[str, bytes]) -> None:
        self._redis.hset(BOARD, mapping=fields | {"learner": self.token, "finished": ""})
        self._has_posted = True

    def announce_end(self) -> None:
        with contextlib.suppress(DohyoError), self.patiently():
            if self.holds_board():
                self._redis.pipeline().hset(BOARD, "finished", "yes").delete(QUEUE).execute()

    def waiting(self) -> int:
        return self._redis.llen(QUEUE)

    def push(self, message: bytes, bound: int) -> None:
        """Queues a message. Past `bound` the oldest go, and are counted."""
        length, _ = self._redis.pipeline().rpush(QUEUE, message).ltrim(QUEUE, -bound, -1).execute()
        if length > bound:
            self._redis.hincrby(BOARD, "crowded_out", length - bound)

    def pop(self) -> bytes | None:
        """The oldest message, or None if a second passes without one."""
        popped = self._redis.blpop([QUEUE], timeout=1)
        return popped[1] if popped else None

    def take_crowded_out(self) -> int:
        count, _ = self._redis.pipeline().hget(BOARD, "crowded_out").hdel(BOARD, "crowded_out").execute()
        return int(count or 0)
