"""Keeps `pool.json`, which lists every opponent that has been in the pool, and the file that holds its policy."""

import json
import logging
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from agents import Policy
from arena.utils import trees
from arena.utils.errors import DohyoError
from selfplay.config.config import Config
from selfplay.league.pool import Kind, Pool
from selfplay.store.folder import RunFolder
from selfplay.store.locks import Claim
from selfplay.training import exploiters
from selfplay.training.trainer import Trainer
from selfplay.utils.files import reaching

FORMAT = 1
Entry = dict[str, Any]
_log = logging.getLogger("dohyo")


class PoolHistory:
    def __init__(self, folder: RunFolder, claim: Claim, stage: int, step: int) -> None:
        """Loads the stored entries, except those after `step`, which a resumed run will produce again."""
        self._folder = folder
        self._claim = claim
        self._seen: tuple[int, Pool] | None = None
        self._entries: dict[tuple[int, int, str | None], Entry] = {}
        try:
            with reaching(folder.pool_history):
                content = folder.pool_history.read_bytes()
            stored = json.loads(content)
            if (version := stored["format"]) > FORMAT:
                raise DohyoError(
                    f"{folder.pool_history} has format {version}, and this Dohyo reads {FORMAT}. Upgrade it."
                )
            kept = (entry for entry in stored["opponents"] if (entry["stage"], entry["step"]) <= (stage, step))
            self._entries = {(entry["stage"], entry["serial"], entry.get("role")): entry for entry in kept}
        except FileNotFoundError:
            pass
        except DohyoError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DohyoError(
                f"{folder.pool_history} is damaged ({error}). Restore it, or delete it to start a new one."
            ) from error

    def follow(self, trainer: Trainer, pool: Pool, wall_seconds: float) -> None:
        """Records the pool's new members, and stores their policies. Call it after every iteration."""
        now = jax.device_get(pool.replace(policies=None))
        if self._seen is None or self._seen[0] != trainer.stage or (self._seen[1].serials != now.serials).any():
            self._settle()  # This keeps the last results of any opponent that has just been dropped.
            for slot in np.argsort(now.serials, kind="stable"):
                if now.filled[slot] and (key := _key(trainer.stage, now, slot)) not in self._entries:
                    role = {"role": key[-1]} if now.roles else {}
                    self._entries[key] = self._enter(trainer, pool, now, slot) | role | {"wall_seconds": wall_seconds}
        self._seen = (trainer.stage, now)

    def save(self) -> None:
        self._settle()
        if self._entries:
            rows = ",\n".join(json.dumps(entry) for entry in self._entries.values())
            self._folder.write(
                self._folder.pool_history, f'{{"format": {FORMAT}, "opponents": [\n{rows}\n]}}\n'.encode()
            )

    def _enter(self, trainer: Trainer, pool: Pool, now: Pool, slot: int) -> Entry:
        config = trainer.config
        folder = self._folder
        stage = trainer.stage
        kind = Kind(int(now.kinds[slot]))
        serial = int(now.serials[slot])
        step = config.boundaries[stage] + int(now.joined[slot]) * config.batch_steps
        elders = (entry for entry in self._entries.values() if entry["stage"] == stage and entry["serial"] < serial)
        began = _turn_began(config, stage, int(now.joined[slot])) if kind == Kind.EXPLOITER else step
        line = [entry["file"] for entry in elders if entry["kind"] == "snapshot" and entry["step"] <= began]
        parent: str | None
        if kind == Kind.SEED:
            file = folder.seed(serial)
            parent = config.league.seeds[serial]
        else:
            file = folder.snapshot(step) if kind == Kind.SNAPSHOT else folder.exploiter(step)
            from_first = kind == Kind.EXPLOITER and config.league.exploiters.start == "first"
            parent = line[0 if from_first else -1] if line else None
            # The loop has written the regular snapshots. A later stage's first one is the last of the stage before.
            is_regular = kind == Kind.SNAPSHOT and now.joined[slot] % trainer.snapshot_period == 0
            if not is_regular or not step:
                self._claim.check()
                policy = jax.device_get(_member(pool, now.serials == serial))
                folder.write_policy(file, trainer.store(policy, step))
        if kind == Kind.EXPLOITER and slot == np.argmax(now.serials == serial):
            _log.info("An exploiter joins the pool as %s.", file)
        name = file.relative_to(folder.path).as_posix()
        return {
            "stage": stage,
            "serial": serial,
            "kind": kind.name.lower(),
            "step": step,
            "file": name,
            "parent": parent,
        }

    def _settle(self) -> None:
        """Copies the latest results into the entries, from each opponent's point of view."""
        if self._seen is None:
            return
        stage, pool = self._seen
        for entry in self._entries.values():
            entry["in_pool"] = False
        for slot in np.flatnonzero(pool.filled).tolist():
            losses, draws, wins = pool.results[slot].tolist()
            record = {"games": wins + draws + losses, "wins": wins, "draws": draws, "losses": losses}
            entry = self._entries[_key(stage, pool, slot)]
            entry |= record | {"rating": round(float(pool.ratings[slot]), 1), "in_pool": True}


def _turn_began(config: Config, stage: int, joined: int) -> int:
    """The step at which the turn began of an exploiter that joined in this iteration of the stage."""
    period, turn = exploiters.schedule(config, stage)
    return config.boundaries[stage] + ((joined - 1) // period * period + turn.start) * config.batch_steps


def _key(stage: int, pool: Pool, slot: int) -> tuple[int, int, str | None]:
    role = pool.roles[slot * len(pool.roles) // len(pool.serials)] if pool.roles else None
    return stage, int(pool.serials[slot]), role


def _member(pool: Pool, slots: Array) -> Policy:
    """The policy in the marked slots. In a game with roles, there is one slot for each role."""
    parts = [trees.take(pool.policies, slot) for slot in np.flatnonzero(slots)]
    return Policy.of_roles(dict(zip(pool.roles, parts, strict=True))) if pool.roles else parts[0]
