"""The appearance of a scene. Nothing here affects the physics."""

import itertools

import mujoco

TEAM_COLOURS = ((0.85, 0.22, 0.18), (0.2, 0.45, 0.9))
CHALK = (0.97, 0.95, 0.88)
GOLD = (0.95, 0.75, 0.2)
GHOST = (0.7, 0.9, 1.0, 0.35)
_NIGHT = (0.07, 0.08, 0.11)
_COAT = 0.001  # metres between layers of paint
_THICK_COAT = 0.004  # metres, for large areas, where thin layers flicker when seen from afar


def light(spec: mujoco.MjSpec) -> None:
    """Sets up the lighting of a dark hall that is lit from above."""
    spec.stat.extent, spec.stat.center = 4.0, (0, 0, 0.7)  # This is the region that views and shadows cover.
    spec.visual.map.znear = 0.05
    spec.visual.map.shadowclip = 0.6
    spec.visual.map.haze = 0.5
    spec.visual.rgba.haze = (*_NIGHT, 1)
    spec.visual.headlight.ambient = [0.3] * 3
    spec.visual.headlight.diffuse = [0.35] * 3
    spec.visual.headlight.specular = [0.1] * 3
    spec.worldbody.add_light(
        name="key",
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        pos=(-1.5, -2, 6),
        dir=(0.25, 0.33, -1),
        diffuse=(0.62, 0.6, 0.56),
        specular=[0.25] * 3,
    )
    sky = {"type": mujoco.mjtTexture.mjTEXTURE_SKYBOX, "builtin": mujoco.mjtBuiltin.mjBUILTIN_FLAT}
    spec.add_texture(name="sky", rgb1=_NIGHT, rgb2=_NIGHT, width=4, height=24, **sky)


def tile(spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
    """Covers the floor with squares of one metre, which help a viewer to judge a gait."""
    checks = {"type": mujoco.mjtTexture.mjTEXTURE_2D, "builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER}
    spec.add_texture(name="tiles", rgb1=(0.2, 0.22, 0.27), rgb2=(0.16, 0.18, 0.22), width=128, height=128, **checks)
    material = spec.add_material(name="tiles", texuniform=True, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    floor.material = "tiles"


def paint(spec: mujoco.MjSpec, name: str, radius: float, colour: tuple[float, float, float]) -> None:
    """Paints a disc on the floor, on top of earlier paint. It is a site, so nothing collides with it."""
    size = (radius, _COAT * (len(spec.worldbody.sites) + 1), 0)
    spec.worldbody.add_site(name=name, type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=size, rgba=(*colour, 1))


def paint_strip(spec: mujoco.MjSpec, name: str, x: float, size: tuple[float, float], colour: tuple[float, ...]) -> None:
    """Paints a rectangle on the floor, centred on the X axis at `x`."""
    half = (size[0] / 2, size[1] / 2, _THICK_COAT * (len(spec.worldbody.sites) + 1))
    spec.worldbody.add_site(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, pos=(x, 0, 0), size=half, rgba=(*colour, 1))


def goal(spec: mujoco.MjSpec, x: float, width: float, height: float) -> None:
    """Draws a goal of two posts and a crossbar."""
    rail(spec, [(x, -width / 2, 0), (x, -width / 2, height), (x, width / 2, height), (x, width / 2, 0)])


def rail(spec: mujoco.MjSpec, corners: list[tuple[float, float, float]]) -> None:
    """Draws a white tube through the corners. Nothing collides with it."""
    for one, other in itertools.pairwise(corners):
        spec.worldbody.add_site(type=mujoco.mjtGeom.mjGEOM_CAPSULE, fromto=(*one, *other), size=0.05, rgba=(*CHALK, 1))


def dress_as_person(body: mujoco.MjsBody, radius: float, height: float) -> None:
    """Makes a body of one upright capsule look like a person, with a white coat and a head that doesn't collide."""
    body.geoms[0].rgba = (0.95, 0.95, 0.9, 1)
    body.add_site(pos=(0, 0, height + radius + 0.1), size=0.13, rgba=(0.9, 0.75, 0.65, 1))


def colour(team: int, part: str) -> tuple[float, ...]:
    """Returns the team's colour for a part of the body. The head, hands and feet are paler."""
    pale = 0.55 if part.endswith(("head", "hand", "foot")) else 0.0
    return (*(value + pale * (1 - value) for value in TEAM_COLOURS[team]), 1.0)
