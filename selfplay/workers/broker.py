"""All communication with Redis. The server needn't persist anything, because the learner publishes again."""

import contextlib
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from arena.utils.errors import DohyoError, needing_extra

PASSWORD_VARIABLE = "DOHYO_REDIS_PASSWORD"
BOARD, QUEUE = "dohyo:board", "dohyo:rollouts"
_TIMEOUT_SECONDS = 30
_log = logging.getLogger("dohyo")


class Broker:
    """A Redis hash (the board) that the learner writes and workers read, and a queue from workers to the learner."""

    def __init__(self, url: str) -> None:
        with needing_extra("redis"):
            import redis

        self._errors = redis.exceptions
        self._is_down = False
        self._redis, self.url = _client(url if "://" in url else f"redis://{url}")
        self.token = secrets.token_hex(8)
        self._posts = 0
        self._since = 0

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """A context that pauses and skips the rest of its block if the server can't be reached."""
        errors = self._errors
        try:
            yield
        except (errors.AuthenticationError, errors.NoPermissionError):
            raise DohyoError(f"Redis at {self.url} refused the password. Check {PASSWORD_VARIABLE}.") from None
        except (errors.ConnectionError, errors.TimeoutError) as error:
            if not self._is_down:
                _log.warning("Redis at %s doesn't answer (%s). Waiting for it.", self.url, _scrubbed(error))
            self._is_down = True
            time.sleep(0.5)
        except errors.RedisError as error:
            raise DohyoError(f"Redis at {self.url} refused a command: {_scrubbed(error)}.") from None
        else:
            if self._is_down:
                _log.info("Redis is back.")
            self._is_down = False

    def read(self, *fields: str) -> dict[str, bytes]:
        """Reads these fields of the board atomically. A missing field is empty."""
        return {name: value or b"" for name, value in zip(fields, self._redis.hmget(BOARD, fields), strict=True)}

    def holds_board(self) -> bool:
        """Whether the board is as this learner left it. A restart may empty it, or bring back an older one."""
        board = self.read("learner", "since", "posts")
        if 0 < self._since < int(board["since"] or 0):
            raise DohyoError(f"Another learner has taken over {self.url}. Give each its own database, as in /1 and /2.")
        return (board["learner"], board["posts"]) == (self.token.encode(), b"%d" % self._posts)

    def post(self, fields: dict[str, bytes]) -> None:
        # The start time comes from the server's clock, and is later than that of any earlier learner.
        if not self._since:
            seconds, microseconds = self._redis.time()
            self._since = max(seconds * 10**6 + microseconds, int(self.read("since")["since"] or 0) + 1)
        self._posts += 1
        signature = {"learner": self.token, "since": self._since, "posts": self._posts, "finished": ""}
        self._redis.hset(BOARD, mapping=fields | signature)

    def announce_end(self) -> None:
        with contextlib.suppress(DohyoError), self.patiently():
            if self.holds_board():
                self._redis.pipeline().hset(BOARD, "finished", "yes").delete(QUEUE).execute()

    def waiting(self) -> int:
        return self._redis.llen(QUEUE)

    def push(self, message: bytes, bound: int) -> None:
        """Queues a message. If the queue is longer than `bound`, the oldest messages are dropped and counted."""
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


def _client(url: str) -> tuple[Any, str]:
    """A client that has not connected yet, and a form of the URL that is safe to show."""
    import redis.backoff
    import redis.retry

    with contextlib.suppress(ValueError, TypeError):
        parts = urlsplit(url)
        has_password = ":" in url.partition("://")[2].rpartition("@")[0] or "password" in parse_qs(parts.query)
        # redis-py would take any other path for database 0.
        if not has_password and (parts.scheme == "unix" or (parts.hostname and re.fullmatch(r"/?\d*/?", parts.path))):
            client = redis.Redis.from_url(
                url,
                password=os.environ.get(PASSWORD_VARIABLE) or None,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=5,
                retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            )
            client.connection_pool.make_connection()  # This refuses an unknown option.
            return client, re.sub("//.*@", "//", url)  # A user name may be a misplaced password.
    # The message leaves out the URL, which may hold a password.
    raise DohyoError(f"Give --redis as redis://HOST:PORT/NUMBER, and any password in {PASSWORD_VARIABLE}.")


def _scrubbed(error: Exception) -> str:
    """The error's text without the password, which a server may quote in a command that it refuses."""
    return str(error).replace(os.environ.get(PASSWORD_VARIABLE) or "\0", "...").rstrip(".")
