"""Renders a replay as an MP4, a GIF or a sheet of stills."""

import fractions
import io
from collections.abc import Callable, Iterable, Iterator, Sequence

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


def render(replay: Replay, episodes: Sequence[int], suffix: str, size: tuple[int, int]) -> bytes:
    """The bytes of the rendered file. `suffix` picks the format."""
    if suffix.lower() not in _FORMATS:
        raise DohyoError(
            f"A replay is rendered as {', '.join(_FORMATS)}, not as {suffix or 'a file without a suffix'}."
        )
    shots = [np.flatnonzero(replay.frames.episode == episode) for episode in episodes]
    return _FORMATS[suffix.lower()](replay, shots, size)


def _mp4(replay: Replay, shots: list[np.ndarray], size: tuple[int, int]) -> bytes:
    import av

    buffer = io.BytesIO()
    size = (size[0] + size[0] % 2, size[1] + size[1] % 2)  # H.264 needs an even width and height.
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("h264", fractions.Fraction(1 / replay.dt).limit_denominator(1000))
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        stream.options = {"preset": "veryfast"}
        for picture, is_last in _pictures(replay, shots, size):
            for _ in range(1 + is_last * round(_HOLD / replay.dt)):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return buffer.getvalue()


def _gif(replay: Replay, shots: list[np.ndarray], size: tuple[int, int]) -> bytes:
    stride = max(1, round(1 / replay.dt / _GIF_RATE))
    shots = [rows[::-stride][::-1] for rows in shots]
    _check_room(shots, size)
    pictures, are_last = zip(*_pictures(replay, shots, size), strict=True)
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


def _sheet(replay: Replay, shots: list[np.ndarray], size: tuple[int, int]) -> bytes:
    """A row of stills for each episode."""
    shots = [rows[np.linspace(0, len(rows) - 1, _STILLS).astype(int)] for rows in shots]
    _check_room(shots, size)
    stills = [picture for picture, _ in _pictures(replay, shots, size, always_cut=True)]
    _join([stills[start : start + _STILLS] for start in range(0, len(stills), _STILLS)]).save(
        buffer := io.BytesIO(), "PNG"
    )
    return buffer.getvalue()


_FORMATS: dict[str, Callable[..., bytes]] = {".mp4": _mp4, ".gif": _gif, ".png": _sheet}


def _pictures(
    replay: Replay, shots: list[np.ndarray], size: tuple[int, int], always_cut: bool = False
) -> Iterator[tuple[Image.Image, bool]]:
    """Yields the picture of each row, and whether it is the last of its episode."""
    frames = replay.frames
    font = ImageFont.load_default(max(9, min(size[0] // 36, size[1] // 18)))
    bar = tqdm.tqdm(total=sum(map(len, shots)), unit="frame", leave=False, disable=None)
    with Camera(replay.mjcf, *size) as camera, bar:
        for rows in shots:
            for row in rows:
                marks = {name: values[row] for name, values in frames.marks.items()}
                cut = bool(always_cut or row == rows[0])
                ghost = None if frames.ghost is None else frames.ghost[row]
                picture = Image.fromarray(camera.draw(frames.qpos[row], marks, cut, ghost))
                _caption(picture, font, replay, row)
                bar.update()
                yield picture, row == rows[-1]


def _caption(
    picture: Image.Image, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, replay: Replay, row: int
) -> None:
    """Writes each side's name in its colour, and the winner once there is one."""
    pen = ImageDraw.Draw(picture)
    margin = picture.height // 30
    outcome = replay.frames.outcome[row]
    names = replay.players[:: -1 if replay.swapped and replay.frames.episode[row] % 2 else 1]
    for team, name in enumerate(names[:2]):
        name = " ".join(name.split())
        colour = tuple(round(255 * (0.3 + 0.7 * value)) for value in scenery.TEAM_COLOURS[team])
        place, anchor = ((margin, "la"), (picture.width - margin, "ra"))[team]
        pen.text((place, margin), name if len(name) <= 28 else f"...{name[-25:]}", colour, font, anchor)
    if outcome.max() > 0:
        verdict = f"{TEAM_NAMES[int(outcome[0] <= 0)]} wins"
        place = picture.height - margin
        pen.text((picture.width / 2, place), verdict, "white", font, "md", stroke_width=2, stroke_fill="black")


def _join(rows: Iterable[Sequence[Image.Image]]) -> Image.Image:
    return Image.fromarray(np.vstack([np.hstack([np.asarray(picture) for picture in row]) for row in rows]))


def _check_room(shots: list[np.ndarray], size: tuple[int, int]) -> None:
    if (count := sum(map(len, shots))) > (most := _MAX_PIXELS // max(1, size[0] * size[1])):
        raise DohyoError(
            f"At this size a GIF or a sheet holds up to {most:,} pictures, and this has {count:,}."
            " Lower --episodes or --size, or write an MP4."
        )
