"""Which geoms can touch, and with what contact parameters, by MuJoCo's own rules of filtering and mixing."""

from typing import NamedTuple

import mujoco
import numpy as np


class Pairs(NamedTuple):
    """One row for each pair of geoms. As in MuJoCo, the first has the lower `mjtGeom`."""

    geoms: np.ndarray
    condim: np.ndarray
    friction: np.ndarray
    solref: np.ndarray
    solimp: np.ndarray


def find_pairs(model: mujoco.MjModel) -> Pairs:
    explicit = np.column_stack([model.pair_geom1, model.pair_geom2])
    stated = Pairs(explicit, model.pair_dim, model.pair_friction[:, 0], model.pair_solref, model.pair_solimp)
    pairs = Pairs(*map(np.concatenate, zip(stated, _mix(model, _filter(model)), strict=True)))
    kinds = model.geom_type[pairs.geoms]
    return pairs._replace(geoms=np.where(kinds[:, :1] > kinds[:, 1:], pairs.geoms[:, ::-1], pairs.geoms))


def _filter(model: mujoco.MjModel) -> np.ndarray:
    """The pairs that the collision masks allow, and that no `<pair>` or `<exclude>` names."""
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    geoms = solid[np.column_stack(np.triu_indices(len(solid), 1))]
    bodies = model.geom_bodyid[geoms]
    welds = model.body_weldid[bodies]
    parents = model.body_weldid[model.body_parentid[welds]]
    is_allowed = (model.geom_contype[geoms] & model.geom_conaffinity[geoms[:, ::-1]]).any(axis=1)
    is_rigid = welds[:, 0] == welds[:, 1]
    is_adjacent = (welds == parents[:, ::-1]).any(axis=1) & welds.all(axis=1)
    is_excluded = np.isin((bodies.min(axis=1).astype(np.int64) << 16) + bodies.max(axis=1), model.exclude_signature)
    explicit = np.sort(np.column_stack([model.pair_geom1, model.pair_geom2]), axis=1)
    is_explicit = np.isin(geoms @ [model.ngeom, 1], explicit @ [model.ngeom, 1])
    return geoms[is_allowed & ~(is_rigid | is_adjacent | is_excluded | is_explicit)]


def _mix(model: mujoco.MjModel, geoms: np.ndarray) -> Pairs:
    priority = model.geom_priority[geoms]
    deciding = np.where(priority == priority.max(axis=1, keepdims=True, initial=-(2**31)), geoms, geoms[:, ::-1])
    solref = model.geom_solref[deciding]
    is_standard = (solref[:, :, :1] > 0).all(axis=1)
    return Pairs(
        geoms,
        condim=model.geom_condim[deciding].max(axis=1),
        friction=model.geom_friction[deciding, 0].max(axis=1),
        solref=np.where(is_standard, solref.mean(axis=1), solref.min(axis=1)),
        solimp=model.geom_solimp[deciding].mean(axis=1),
    )
