"""Where what models write for a library would fail on the version or the parts that are here."""

import importlib.util
import json
import os
import subprocess
import sys
import types
from typing import Any

from .wrap import Function, around

RENAMED = {"subclip": "subclipped", "resize": "resized", "crop": "cropped", "rotate": "rotated"}
RENAMED |= {"volumex": "with_volume_scaled", "speedx": "with_speed_scaled"}
SETTINGS = "audio duration end fps mask opacity position start".split()
EFFECTS = (
    "FadeIn FadeOut CrossFadeIn CrossFadeOut Loop Margin MirrorX AudioFadeIn AudioFadeOut".split()
)


def add_moviepy_editor(moviepy: Any) -> None:
    """With the commonest names of moviepy 1."""

    def call(name: str) -> Function:
        return lambda clip, *args, **options: getattr(clip, name)(*args, **options)

    def apply(effect: Function) -> Function:
        return lambda clip, *args, **options: clip.with_effects([effect(*args, **options)])

    for old, new in (RENAMED | {f"set_{name}": f"with_{name}" for name in SETTINGS}).items():
        setattr(moviepy.Clip.Clip, old, call(new))
    for name in EFFECTS:
        old = name.lower().replace("audio", "audio_").replace("mirror", "mirror_")
        setattr(
            moviepy.Clip.Clip,
            old,
            apply(getattr(moviepy.afx if "Audio" in name else moviepy.vfx, name)),
        )
    editor = sys.modules["moviepy.editor"] = moviepy.editor = types.ModuleType("moviepy.editor")
    vars(editor).update({name: getattr(moviepy, name) for name in moviepy.__all__})

    @around(moviepy.VideoClip, "write_videofile")
    @around(moviepy.AudioClip, "write_audiofile")
    def write(former: Function, *args: Any, verbose: bool = False, **options: Any) -> Any:
        return former(*args, **options)


def draw_altair_by_node(module: Any) -> None:
    """Vega's own programs do the work of vl-convert, which is 80 MB of the same."""

    @around(module, "_spec_to_mimebundle_with_engine")
    def convert(former: Function, spec: Any, format: str, mode: str, **options: Any) -> Any:
        if format not in ("png", "svg", "pdf") or importlib.util.find_spec("vl_convert"):
            return former(spec, format, mode, **options)
        picture = subprocess.check_output(["vl2svg"], input=json.dumps(spec).encode())
        if format == "svg":
            return {"image/svg+xml": picture.decode()}
        zoom = options.get("scale_factor", 1) * options.get("ppi", 72) / 72
        picture = subprocess.check_output(
            ["rsvg-convert", "-f", format, "-z", str(zoom)], input=picture
        )
        return ({"image/png": picture}, {}) if format == "png" else {"application/pdf": picture}


def root_flask(helpers: Any) -> None:
    """A run's code is no file of the working folder, but its templates/ and static/ are there."""

    @around(helpers, "get_root_path")
    def get_root_path(former: Function, name: str) -> str:
        folder: str = former(name)
        return os.getcwd() if folder.endswith("/.alcove") else folder
