"""The command that imports motion. It takes the parsed options, and its docstring is its help."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from arena.bodies.body import HumanoidSpec
from arena.bodies.robots import RobotSettings
from arena.motion import clip, sources
from arena.motion.options import Options
from selfplay.cli import outputs
from selfplay.cli.evaluation_config import choose_evaluation_config
from selfplay.cli.reports import Report, table
from selfplay.evaluation.replay import Replay
from selfplay.utils.files import write_whole

_PREVIEWED = 8
_PREVIEW_SIZE = (640, 360)
_COLUMNS = {
    "seconds": ("seconds", 1),
    "fps": ("fps", 1),
    "speed": ("m/s", 1),
    "error": ("error, cm", 100),
    "limb_degrees": ("limbs, °", 1),
    "penetration": ("penetration, cm", 100),
    "foot_slide": ("slide, cm/s", 100),
    "joint_speed": ("joints, rad/s", 1),
    "clipped": ("at limits, %", 100),
}


def motion(options: Namespace) -> Report:
    """Imports a clip or a data set, and reports how well it fits the body."""
    inputs = sources.files_of(options.file)
    out = options.out and outputs.check("--out", options.out, outputs.CLIP, inputs=inputs)
    preview = options.preview and outputs.check("--preview", options.preview, *outputs.RENDERINGS, inputs=inputs)
    given = {key: value for key in Options.model_fields if (value := getattr(options, key)) is not None}
    task = choose_evaluation_config(options, {}, needs_game=False).task
    lengths = HumanoidSpec.parse(task.get("body", {})).lengths
    robot = RobotSettings.parse(task.get("robot", {}))
    clips, figures = zip(*sources.load(options.file, lengths, given, robot if robot.is_robot else None), strict=True)
    if out:
        write_whole(out, clip.encode(clips))
    if preview:
        _draw(preview, clips)
    rows = [
        [each["name"], *(f"{each[key] * scale:.1f}" if key in each else "" for key, (_, scale) in _COLUMNS.items())]
        for each in figures
    ]
    verdict = f"Wrote {out}" if out else f"Nothing was written. --out={Path(options.file).stem}_clip.npz would keep it."
    text = table([["", *(label for label, _ in _COLUMNS.values())], *rows])
    alone = figures[0] if len(figures) == 1 else {}
    written = {"out": out and str(out), "preview": preview and str(preview)}
    drawn = f"Drew {min(len(clips), _PREVIEWED)} of {len(clips)} clips in {preview}\n" if preview else ""
    return Report(alone | written | {"clips": list(figures)}, f"{text}\n{drawn}{verdict}")


def _draw(path: Path, clips: Sequence[clip.Clip]) -> None:
    from selfplay.evaluation import video

    shown = clips[:_PREVIEWED]
    write_whole(path, video.render(Replay.of_clips(shown), range(len(shown)), path.suffix, _PREVIEW_SIZE))
