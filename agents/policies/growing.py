"""Moves a policy into a larger network, in which it acts as it did."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from agents.networks.attention import Entities
from agents.networks.mlp import ATTENTION, layer_name
from agents.networks.network import Shape
from agents.policies.policy import Policy
from arena.utils.errors import DohyoError


def _find_misfit(policy: Policy, target: Policy) -> str | None:
    """Why the policy can't grow into the network of `target`, as the end of a sentence, or None if it can."""
    if policy.network not in (target.network, target.architecture.extends):
        return f"needs agent.network={policy.network}."
    if not can_widen(policy.hidden, target.hidden):
        return (
            f"has layers {policy.hidden}, which can't become {target.hidden}. Layers can be widened, but not narrowed,"
            " added or removed. Change agent.hidden."
        )
    for setting in ("attention", "memory_size"):
        if (size := getattr(policy, setting)) not in (0, getattr(target, setting)):
            return f"needs agent.{setting}={size}."
    return None


def can_widen(old: Sequence[int], new: Sequence[int]) -> bool:
    return len(old) == len(new) and all(before <= after for before, after in zip(old, new, strict=True))


def grow(policy: Policy, fresh: Policy, name: str) -> Policy:
    """The policy in the network of `fresh`, whose weights its new units take. Both must have the same spaces.

    `name` is what an error calls the policy.
    """
    if misfit := _find_misfit(policy, fresh):
        raise DohyoError(f"{name} {misfit}")
    if (policy.network, policy.shape) == (fresh.network, fresh.shape):
        return policy
    fresh = _without_roles(fresh)
    if policy.roles:
        return Policy.of_roles({role: grow(policy.for_role(role), fresh, name) for role in policy.roles})
    layers = fresh.architecture.grow(policy.layers, fresh.layers)
    return policy.replace(layers=layers, network=fresh.network, entities=fresh.entities)


def smallest_holder(policies: Sequence[Policy]) -> Policy:
    """A policy without roles whose network has the largest of each of the policies' sizes, to `grow` them into."""
    model = _without_roles(max(policies, key=lambda policy: policy.architecture.extends is not None))
    attention = max(policy.attention for policy in policies if len(policy.hidden) == len(model.hidden))
    shape = model.shape._replace(hidden=_widest(model, policies), attention=attention)
    if shape == model.shape:
        return model
    return _reshaped(model, shape, max((policy.entities for policy in policies), key=len))


def with_room_for(others: Sequence[Policy], policy: Policy) -> Policy:
    """The policy, which acts as it did, widened to the `others`, and with their attention if it has none."""
    attentive = next((each for each in (policy, *others) if each.attention), policy)
    shape = policy.shape._replace(hidden=_widest(policy, others), attention=attentive.attention)
    if shape == policy.shape or not policy.architecture.can_grow:
        return policy
    return grow(policy, _reshaped(policy, shape, attentive.entities), "The policy")


def without_attention(policy: Policy) -> Policy:
    """The policy as it acts when its attention gathers zeros. Only the network `mlp` can lose its attention."""
    if policy.network != "mlp" or not policy.attention:
        return policy
    layers = {name: layer for name, layer in policy.layers.items() if name != ATTENTION}
    first = layers[layer_name(0)]
    layers[layer_name(0)] = first | {"kernel": first["kernel"][..., : -policy.attention, :]}
    return policy.replace(layers=layers, entities=())


def _widest(policy: Policy, others: Sequence[Policy]) -> tuple[int, ...]:
    """The largest width of each layer, among the policy and those `others` that have as many layers."""
    widths = [each.hidden for each in (policy, *others) if len(each.hidden) == len(policy.hidden)]
    return tuple(map(max, zip(*widths, strict=True)))


def _reshaped(policy: Policy, shape: Shape, entities: tuple[str, ...]) -> Policy:
    """A policy without roles that has new weights of this shape."""
    model = _without_roles(policy)
    example = Entities(jnp.zeros((1, len(entities)), jnp.float32), jnp.ones(1, bool))
    layers = model.architecture.init(jax.random.PRNGKey(0), shape, model.obs_mean, example, output_scale=1.0)
    return model.replace(layers=layers, entities=entities)


def _without_roles(policy: Policy) -> Policy:
    return policy.for_role(policy.roles[0]) if policy.roles else policy
