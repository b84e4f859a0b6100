"""Draws a replay's first episodes as a sheet of frames, one row for each.

    python launch.py match runs/arena runs/arena@50% --episodes=3 --save=bouts.npz
    MUJOCO_GL=osmesa python benchmarks/frames.py bouts.npz bouts.png

Without a display it needs OSMesa (Debian's libosmesa6).
"""

import argparse
import json

import mujoco
import numpy as np
from PIL import Image

ROWS, COLUMNS = 3, 6


def draw(renderer: mujoco.Renderer, data: mujoco.MjData) -> np.ndarray:
    """The players, seen side on."""
    model, camera = renderer.model, mujoco.MjvCamera()
    mujoco.mj_forward(model, data)
    roots = data.xpos[np.unique(model.body_rootid)[1:], :2]
    across = roots[0] - roots[-1]
    camera.lookat, camera.distance, camera.elevation = [*roots.mean(axis=0), 0.6], 3.0, -14
    camera.azimuth = np.degrees(np.arctan2(across[1], across[0])) + 90
    renderer.update_scene(data, camera)
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False  # OSMesa speckles the floor with them
    return renderer.render()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("replay")
    parser.add_argument("image")
    options = parser.parse_args()
    replay = np.load(options.replay)
    model, task = mujoco.MjModel.from_xml_string(str(replay["mjcf"])), json.loads(str(replay["header"]))["task"]
    data, rows = mujoco.MjData(model), []
    with mujoco.Renderer(model, height=220, width=260) as renderer:
        for episode in np.unique(replay["episode"])[:ROWS]:
            frames, row = replay["qpos"][replay["episode"] == episode], []
            for step in np.linspace(0, len(frames) - 1, COLUMNS).astype(int):
                data.qpos = frames[step]
                if "ring_radius" in task:
                    radii = (task["ring_radius"], task["final_radius"])
                    model.site("ring").size[0] = np.interp(step * replay["dt"], (0, task["seconds"]), radii)
                row.append(draw(renderer, data))
            rows.append(np.hstack(row))
    Image.fromarray(np.vstack(rows)).save(options.image)


if __name__ == "__main__":
    main()
