"""Renders a replay as an MP4, a GIF or a sheet of stills."""

import fractions
import io
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tqdm
from PIL import Image, ImageDraw, ImageFont

from arena.bodies.joint_layout import TEAM_NAMES
from arena.camera import Camera
from arena.scene import scenery
from arena.utils.errors import DohyoError
from selfplay.evaluation.replay import Replay

_HOLD = 0.6  # An episode's last frame is shown for this many seconds.
_STILLS = 6
_GIF_RATE = 15
_MAX_PIXELS = 2**29  # This limits GIFs and sheets, which are held whole in memory.
_CAPTION_LINES = 3
_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


class _Look(NamedTuple):
    size: tuple[int, int]
    camera: str
    caption: str


def render(
    replay: Replay,
    episodes: Sequence[int],
    suffix: str,
    size: tuple[int, int],
    camera: str = "side",
    caption: str = "",
) -> bytes:
    """The bytes of the rendered file. `suffix` picks the format."""
    if suffix.lower() not in _FORMATS:
        raise DohyoError(
            f"A replay is rendered as {', '.join(_FORMATS)}, not as {suffix or 'a file without a suffix'}."
        )
    shots = [np.flatnonzero(replay.frames.episode == episode) for episode in episodes]
    return _FORMATS[suffix.lower()](replay, shots, _Look(size, camera, caption))


def _mp4(replay: Replay, shots: list[np.ndarray], look: _Look) -> bytes:
    import av

    buffer = io.BytesIO()
    width, height = look.size
    size = (width + width % 2, height + height % 2)  # H.264 needs an even width and height.
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("h264", fractions.Fraction(1 / replay.dt).limit_denominator(1000))
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        stream.options = {"preset": "veryfast"}
        for picture, is_last in _pictures(replay, shots, look._replace(size=size)):
            for _ in range(1 + is_last * round(_HOLD / replay.dt)):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return buffer.getvalue()


def _gif(replay: Replay, shots: list[np.ndarray], look: _Look) -> bytes:
    stride = max(1, round(1 / replay.dt / _GIF_RATE))
    shots = [rows[::-stride][::-1] for rows in shots]
    _check_room(shots, look.size)
    pictures, are_last = zip(*_pictures(replay, shots, look), strict=True)
    # A GIF counts in hundredths of a second, so the rounding is spread over its frames.
    ends = np.round(100 * np.cumsum(stride * replay.dt + _HOLD * np.array(are_last)))
    durations = (10 * np.diff(ends, prepend=0)).astype(int).tolist()
    # All frames share one palette, or else flat colours would flicker.
    palette = _join([pictures[:: len(pictures) // _STILLS + 1] + pictures[-1:]]).quantize(
        128, Image.Quantize.MAXCOVERAGE
    )
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return buffer.getvalue()


def _sheet(replay: Replay, shots: list[np.ndarray], look: _Look) -> bytes:
    """A row of stills for each episode."""
    shots = [rows[np.linspace(0, len(rows) - 1, _STILLS).astype(int)] for rows in shots]
    _check_room(shots, look.size)
    stills = [picture for picture, _ in _pictures(replay, shots, look, always_cut=True)]
    _join([stills[start : start + _STILLS] for start in range(0, len(stills), _STILLS)]).save(
        buffer := io.BytesIO(), "PNG"
    )
    return buffer.getvalue()


_FORMATS: dict[str, Callable[..., bytes]] = {".mp4": _mp4, ".gif": _gif, ".png": _sheet}


def _pictures(
    replay: Replay, shots: list[np.ndarray], look: _Look, always_cut: bool = False
) -> Iterator[tuple[Image.Image, bool]]:
    """Yields the picture of each row, and whether it is the last of its episode."""
    frames = replay.frames
    width, height = look.size
    font = ImageFont.load_default(max(9, min(width // 36, height // 18)))
    caption = _wrap(look.caption, font, width)
    bar = tqdm.tqdm(total=sum(map(len, shots)), unit="frame", leave=False, disable=None)
    with Camera(replay.mjcf, width, height, view=look.camera) as camera, bar:
        for rows in shots:
            for row in rows:
                marks = {name: values[row] for name, values in frames.marks.items()}
                cut = bool(always_cut or row == rows[0])
                ghost = None if frames.ghost is None else frames.ghost[row]
                picture = Image.fromarray(camera.draw(frames.qpos[row], marks, cut, ghost))
                _label(picture, font, replay, row, caption)
                bar.update()
                yield picture, row == rows[-1]


def _wrap(caption: str, font: _Font, width: int) -> list[str]:
    """Breaks the caption into as few lines as fit the picture's width."""
    for letters in range(width // 2, 0, -1):
        lines = [part for line in caption.splitlines() for part in textwrap.wrap(line, letters)]
        if len(lines) > _CAPTION_LINES:
            break
        if all(font.getlength(line) <= 0.95 * width for line in lines):
            return lines
    if caption.strip():
        raise DohyoError(f"The caption doesn't fit in {_CAPTION_LINES} lines at this --size. Shorten it.")
    return []


def _label(picture: Image.Image, font: _Font, replay: Replay, row: int, caption: list[str]) -> None:
    """Writes each side's name and score in its colour. At the bottom go the winner, if any, and the caption."""
    pen = ImageDraw.Draw(picture)
    margin = picture.height // 30
    outcome = replay.frames.outcome[row]
    names = replay.players[:: -1 if replay.swapped and replay.frames.episode[row] % 2 else 1]
    for team, name in enumerate(names[:2]):
        name = " ".join(name.split())
        colour = tuple(round(255 * (0.3 + 0.7 * value)) for value in scenery.TEAM_COLOURS[team])
        place, anchor = ((margin, "la"), (picture.width - margin, "ra"))[team]
        lines = [name if len(name) <= 28 else f"...{name[-25:]}"]
        if replay.frames.score is not None:
            lines.append(f"{replay.frames.score[row, team]:.1f} points")
        pen.text((place, margin), "\n".join(lines), colour, font, anchor, align=("left", "right")[team])
    verdict = [f"{TEAM_NAMES[int(outcome[0] <= 0)]} wins"] if outcome.max() > 0 else []
    if text := "\n".join(verdict + caption):
        bottom = (picture.width / 2, picture.height - margin)
        pen.text(bottom, text, "white", font, "md", align="center", stroke_width=2, stroke_fill="black")


def _join(rows: Iterable[Sequence[Image.Image]]) -> Image.Image:
    return Image.fromarray(np.vstack([np.hstack([np.asarray(picture) for picture in row]) for row in rows]))


def _check_room(shots: list[np.ndarray], size: tuple[int, int]) -> None:
    if (count := sum(map(len, shots))) > (most := _MAX_PIXELS // max(1, size[0] * size[1])):
        raise DohyoError(
            f"At this size a GIF or a sheet holds up to {most:,} pictures, and this has {count:,}."
            " Lower --episodes or --size, or write an MP4."
        )
