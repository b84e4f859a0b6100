"""Corrects the inertias of a URDF that ROS's tools accept and MuJoCo refuses."""

import logging
from xml.etree import ElementTree

import numpy as np

_KEYS = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
_UPPER = np.triu_indices(3)
_LEAST_MASS = 1e-3  # kg
_LEAST_MOMENT = 1e-7  # kg·m²
_log = logging.getLogger("dohyo")


def correct(robot: ElementTree.Element) -> None:
    """Changes the links in place, and warns of each kind of change."""
    links = {link.get("name", ""): link for link in robot.iterfind("link")}
    if massless := _massless_moving_links(robot, links):
        _log.warning("These links move and have no mass, so each is given 1 g: %s.", ", ".join(massless))
    for name in massless:
        for old in links[name].findall("inertial"):
            links[name].remove(old)
        inertial = ElementTree.SubElement(links[name], "inertial")
        ElementTree.SubElement(inertial, "mass", value=str(_LEAST_MASS))
        _write(ElementTree.SubElement(inertial, "inertia"), _LEAST_MOMENT * np.eye(3))
    inertias = {name: each for name, link in links.items() for each in link.iterfind("inertial/inertia")}
    if impossible := [name for name, inertia in inertias.items() if _make_possible(inertia)]:
        _log.warning(
            "No rigid body has the inertia of these links, so their smaller moments are raised: %s.",
            ", ".join(impossible),
        )


def _massless_moving_links(robot: ElementTree.Element, links: dict[str, ElementTree.Element]) -> list[str]:
    """Finds links such as those between the hinges of a hip. What is fixed to a link counts as its mass."""
    fixed_to = {}
    moving = []
    for joint in robot.iterfind("joint[parent][child]"):
        parent, child = (next(joint.iter(tag)).get("link", "") for tag in ("parent", "child"))
        if joint.get("type") == "fixed":
            fixed_to[child] = parent
        else:
            moving.append(child)
    heavy = set()
    for name, link in links.items():
        has_mass = any(float(mass.get("value", 0)) > 0 for mass in link.iterfind("inertial/mass"))
        while has_mass and name not in heavy:
            heavy.add(name)
            name = fixed_to.get(name, name)
    return [name for name in moving if name in links and name not in heavy]


def _make_possible(inertia: ElementTree.Element) -> bool:
    """Makes the principal moments positive, and the two smaller add up to the largest. Returns whether they didn't."""
    matrix = np.zeros((3, 3))
    matrix[_UPPER] = [float(inertia.get(key, 0)) for key in _KEYS]
    moments, axes = np.linalg.eigh(matrix, "U")
    if not matrix.any() or (moments[0] > 1e-12 and moments[:2].sum() >= moments[2]):
        return False
    moments = np.maximum(moments, _LEAST_MOMENT)
    moments[:2] += max(1.001 * moments[2] - moments[:2].sum(), 0) / 2
    _write(inertia, axes * moments @ axes.T)
    return True


def _write(inertia: ElementTree.Element, matrix: np.ndarray) -> None:
    inertia.attrib = {key: str(value) for key, value in zip(_KEYS, matrix[_UPPER].tolist(), strict=True)}
