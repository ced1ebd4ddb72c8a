"""Which of the template's fonts draws a character, for libraries that have no fallback."""

from __future__ import annotations

import ctypes
import functools
import glob
import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

FOLDER = "/usr/share/fonts"
NOTO = FOLDER + "/truetype/noto/Noto{}-{}.ttf"
LIBERATION = FOLDER + "/truetype/liberation/Liberation{}-{}.ttf"
EMOJI = NOTO.format("Emoji", "Regular")  # in outlines, which every library can draw

# Families of other systems, by how the names of their files begin.
KINDS = {
    "Emoji": "seguiemj|applecoloremoji|notocoloremoji",
    "CJK": "sim(hei|sun|kai|fang)|msyh|microsoft(ya|jheng)hei|msjh|mingliu|ms(gothic|mincho)|meiryo"
    "|yu(goth|min)|malgun|gulim|nanum|pingfang|hiragino|st(heiti|song)|songti|sourcehan|wqy|ipa"
    "|takao|fontsjapanese|uming|ukai|droidsansfallback|arialuni|noto(sans|serif)(cjk|[st]c|jp|kr)",
    "Mono": "cour|consol|menlo|monaco|freemono|(roboto|ubuntu)mono",
    "Serif": "times|georgia|cambria|garamond|freeserif",
    "Sans": "arial|helvetica|calibri|verdana|tahoma|segoe|trebuc|impact|comic|freesans|roboto"
    "|opensans|lato|montserrat|poppins|ubuntu",
}

# Hebrew has letters for the end of a word, which tell whether a text has been reversed.
HEBREW, LAST = "[\u05d0-\u05ea]", "[\u05da\u05dd\u05df\u05e3\u05e5]"
# What comes out wrong one character after another, even in a font that has them all: Arabic, the
# scripts of South and Southeast Asia, and Hebrew in the order in which it is read.
JOINED = f"[\u0620-\u064a\u0900-\u109f\u1780-\u17ff]|{HEBREW}{LAST}(?!{HEBREW})"
# With those, all in which several characters make one glyph, such as a flag.
SHAPED = "[\u0590-\u109f\u1780-\u17ff\u200d\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff]"
MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")

LEFT_TO_RIGHT_OVERRIDE, END_OF_OVERRIDE = "\u202d", "\u202c"
FRIBIDI_PAR_ON = 0x40  # the first letter gives the direction


class Face(NamedTuple):
    path: str
    number: int = 0  # in a collection


class Style(NamedTuple):
    kind: str = "Sans"
    bold: bool = False
    italic: bool = False
    only_truetype: bool = False  # and no PostScript outlines

    @staticmethod
    def named(name: str, only_truetype: bool = False) -> Style:
        plain = re.sub("[^a-z]", "", name.lower())
        kinds = [kind for kind, start in KINDS.items() if re.match(start, plain)]
        kinds += [kind for kind in ("Mono", "Serif") if kind.lower() in plain]
        bold = bool(re.search("bold|black|bd$|^impact", plain))
        italic = bool(re.search("italic|oblique", plain))
        return Style(kinds[0] if kinds else "", bold, italic, only_truetype)


class Run(NamedTuple):
    text: str  # in the order in which it is read
    face: Face | None  # None for the font that the code chose
    level: int  # odd from right to left

    def needs_shaping(self) -> bool:
        return bool(re.search(SHAPED, self.text)) and not is_laid_out(self.text)

    def glyphs(self) -> str:
        """From left to right, if it needs no shaping."""
        seen = "".join(char for char in self.text if not is_unseen(char))
        return seen[::-1].translate(MIRRORED) if self.level % 2 else seen


@functools.cache
def harfbuzz() -> ctypes.CDLL:
    library = ctypes.CDLL("libharfbuzz.so.0")
    for maker in "blob_create_from_file", "blob_create", "face_create", "font_create":
        getattr(library, f"hb_{maker}").restype = type("Handle", (ctypes.c_void_p,), {})
    return library


@functools.cache
def coverage(source: str | bytes, number: int = 0) -> Callable[[str], bool]:
    """Tells whether the font of that path or content has a character. A missing file has none."""
    hb, glyph = harfbuzz(), ctypes.byref(ctypes.c_uint32())
    if isinstance(source, bytes):
        blob = hb.hb_blob_create(source, len(source), 0, None, None)  # 0 makes it a copy
    else:
        blob = hb.hb_blob_create_from_file(os.fsencode(source))
    font = hb.hb_font_create(hb.hb_face_create(blob, number))
    return lambda char: bool(hb.hb_font_get_nominal_glyph(font, ord(char), glyph))


def latin_face(style: Style) -> Face:
    kind = style.kind if style.kind in ("Serif", "Mono") else "Sans"
    return Face(LIBERATION.format(kind, "Bold" * style.bold + "Italic" * style.italic or "Regular"))


def cjk_faces(style: Style) -> list[Face]:
    weight = "Bold" if style.bold else "Regular"
    noto = Face(f"{FOLDER}/opentype/noto/NotoSansCJK-{weight}.ttc", 2)  # Simplified Chinese
    others = [Face(f"{FOLDER}/truetype/wqy/wqy-{name}.ttc") for name in ("microhei", "zenhei")]
    return others if style.only_truetype else [noto, *others]


def candidates(char: str, style: Style) -> Iterator[Face]:
    def noto(*families: str) -> Iterator[Face]:
        weights = ("Bold", "Regular") if style.bold else ("Regular",)
        return (Face(NOTO.format(*pair)) for pair in itertools.product(families, weights))

    script = unicodedata.name(char, "?").split()[0].title()
    if char >= "\U0001f1e6":
        yield Face(EMOJI)
    yield from noto(f"Sans{script}")
    yield latin_face(style)
    yield from noto("Sans")
    yield Face(f"{FOLDER}/truetype/dejavu/DejaVuSans{'-Bold' * style.bold}.ttf")
    yield Face(EMOJI)
    yield from cjk_faces(style)
    yield from noto("SansSymbols", "SansSymbols2", "SansMath", f"Serif{script}")
    yield from map(Face, glob.glob(f"{FOLDER}/truetype/ancient-scripts/Symbola*.ttf"))
    yield from map(Face, sorted(glob.glob(NOTO.format("Sans*", "Regular"))))


@functools.cache
def face_for(char: str, style: Style) -> Face | None:
    return next((face for face in candidates(char, style) if coverage(*face)(char)), None)


def substitute(path: Any, only_truetype: bool = False) -> Face | None:
    """For a font's file that can't be used: the same from another folder, or one of its kind."""
    if not isinstance(path, (str, os.PathLike)):
        return None
    name = re.split(r"[/\\]", os.fspath(path))[-1]
    style = Style.named(os.path.splitext(name)[0], only_truetype)
    same = glob.glob(f"{FOLDER}/{'truetype' if only_truetype else '*'}/*/{glob.escape(name)}")
    if style.kind == "Emoji":
        return Face(EMOJI)
    if same:
        return Face(same[0])
    if style.kind == "CJK":
        return cjk_faces(style)[0]
    return latin_face(style) if style.kind else None


def is_unseen(char: str) -> bool:
    """Joiners, direction marks and variation selectors, which a font need not have."""
    return unicodedata.category(char) == "Cf" or "\ufe00" <= char <= "\ufe0f"


def is_laid_out(text: str) -> bool:
    """Whether code has joined and reversed it itself, as with arabic_reshaper and bidi."""
    if re.search(f"(?<!{HEBREW}){LAST}{HEBREW}", text):
        return True
    forms = (unicodedata.decomposition(char) for char in re.findall("[\ufb50-\ufefc]", text))
    return next((form for form in forms if form.startswith(("<fin", "<ini"))), "")[:4] == "<fin"


def keep_order(text: str) -> str:
    """For a library that would reverse such a text again."""
    return LEFT_TO_RIGHT_OVERRIDE + text + END_OF_OVERRIDE if is_laid_out(text) else text


def levels_of(text: str) -> list[int]:
    if is_laid_out(text) or not {"R", "AL"} & set(map(unicodedata.bidirectional, text)):
        return [0] * len(text)
    levels, direction = (ctypes.c_byte * len(text))(), ctypes.c_uint32(FRIBIDI_PAR_ON)
    characters, fribidi = text.encode("utf-32-le", "replace"), ctypes.CDLL("libfribidi.so.0")
    fribidi.fribidi_log2vis(characters, len(text), ctypes.byref(direction), *[None] * 3, levels)
    return list(levels)


def faces_of(text: str, has: Callable[[str], bool], style: Style) -> Iterator[Face | None]:
    """A mark or a sign stays with the font before it, which can then place it."""
    face = None
    for char in text:
        kind = unicodedata.category(char)[0]
        is_own = char.isascii() or has(char)
        stays = face and (kind == "M" or kind == "P" and not is_own) and coverage(*face)(char)
        if not stays and not is_unseen(char):
            face = None if is_own else face_for(char, style)
        yield face


def split(text: str, has: Callable[[str], bool], style: Style) -> list[Run]:
    """The parts of one line, from left to right."""
    marked = zip(text, faces_of(text, has, style), levels_of(text))
    runs = [
        Run("".join(char for char, _, _ in group), *key)
        for key, group in itertools.groupby(marked, lambda item: (item[1], item[2]))
    ]
    for level in range(max((run.level for run in runs), default=0), 0, -1):
        groups = itertools.groupby(runs, lambda run: run.level >= level)
        runs = [run for turns, group in groups for run in list(group)[:: -1 if turns else 1]]
    return runs
