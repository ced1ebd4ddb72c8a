"""Images reach a model within what the model APIs take."""

import base64
import io
import random

import PIL.Image
import pytest
from support import Conversation
from support.clients.interfaces import mcp_session, tool_call
from support.clients.tools import call, problem, refusal

pytestmark = pytest.mark.on_node

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def flag(width, height):
    """Blue, with its top left quarter red."""
    picture = PIL.Image.new("RGB", (width, height), BLUE)
    picture.paste(RED, (0, 0, width // 2, height // 2))
    return picture


def noise(width, height):
    return PIL.Image.frombytes("RGB", (width, height), random.randbytes(3 * width * height))


def turned(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def opened(media_type, data):
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(data)))
    assert picture.get_format_mimetype() == media_type
    assert len(data) <= 5_000_000 and max(picture.size) <= 2000
    return picture


def view(conversation, data=None, path="image", **arguments):
    if data:
        conversation.put(f"files/{path}", data=data)
    result = conversation.post("tools/view_image", {"path": path} | arguments)
    assert not result["is_error"], result["text"]
    [image] = result["images"]
    return opened(**image), result["text"]


def has(picture, colour, x=0.25, y=0.25):
    found = picture.convert("RGB").getpixel((int(picture.width * x), int(picture.height * y)))
    return all(abs(a - b) < 30 for a, b in zip(found, colour))


def test_a_large_photo_is_scaled_and_turned_upright(conversation):
    photo = noise(4000, 3000)
    photo.paste(RED, (0, 0, 2000, 1500))
    data = saved(photo, "JPEG", quality=92, exif=turned(6))
    assert len(data) > 8_000_000
    picture, text = view(conversation, data)
    assert picture.size == (1500, 2000) and has(picture, RED, x=0.75) and not picture.getexif()
    assert "scaled from 4000 x 3000 to 1500 x 2000 pixels, and turned upright" in text
    assert conversation.get("files/image").body == data


def test_many_pixels_and_many_bytes_are_scaled(conversation):
    conversation.py(
        """from PIL import Image
picture = Image.new("RGBA", (9000, 9000))
picture.paste("red", (0, 0, 4500, 4500))
picture.save("/tmp/a.png", compress_level=1)"""
    )
    picture, text = view(conversation, path="/tmp/a.png")
    assert (picture.format, picture.size) == ("PNG", (2000, 2000)) and "9000 x 9000" in text
    assert has(picture, RED) and has(picture, WHITE, x=0.75)
    assert view(conversation, saved(flag(30000, 2), "PNG"))[0].size == (2000, 1)
    # Under 5 MB, but not as base64.
    picture, text = view(conversation, saved(noise(1200, 1200), "PNG"))
    assert (picture.format, picture.size) == ("JPEG", (1200, 1200)) and "converted" in text


@pytest.mark.local_only("it counts this host's sandboxes")
def test_an_image_that_fits_needs_no_other_sandbox(new_daemon):
    daemon = new_daemon("capacity.sandboxes = 1\ncapacity.queue_s = 0")
    conversation = Conversation(daemon.new_workspace())
    for data in [
        saved(flag(2000, 30), "PNG"),
        saved(flag(30, 2000), "JPEG", progressive=True, exif=turned(1)),
        saved(flag(2000, 30), "GIF"),
        saved(flag(2000, 30), "WEBP"),
        saved(flag(30, 2000), "WEBP", lossless=True),
        saved(PIL.Image.new("RGBA", (2000, 30)), "WEBP"),
    ]:
        conversation.put("files/a", data=data)
        result = conversation.post("tools/view_image", {"path": "a"})
        assert base64.b64decode(result["images"][0]["data"]) == data
        assert result["text"] == 'The image "/workspace/a" is attached.\n'
    for kind in "PNG", "JPEG", "GIF", "WEBP":
        conversation.put("files/a", data=saved(flag(30, 2001), kind))
        assert "as it was saved, since" in call(conversation, "view_image", path="a")
    conversation.put("files/a", data=saved(flag(30, 8001), "PNG"))
    conversation.post("tools/view_image", {"path": "a"}, expect="no_capacity")


def test_small_images_are_turned_upright_too(conversation):
    for kind in "JPEG", "PNG", "WEBP", "TIFF":
        picture, _ = view(conversation, saved(flag(60, 40), kind, exif=turned(8)))
        assert picture.size == (40, 60) and has(picture, RED, y=0.75), kind


def test_other_formats_are_converted(conversation):
    deep = PIL.Image.new("I;16", (60, 40), 4000)
    deep.paste(PIL.Image.new("I;16", (30, 20), 2000))
    for data, colour in [
        (saved(flag(60, 40), "BMP"), RED),
        (saved(flag(60, 40).convert("CMYK"), "JPEG"), RED),
        (saved(flag(60, 40).convert("1", dither=0), "TIFF", compression="group4"), (0, 0, 0)),
        (saved(deep, "TIFF"), (127, 127, 127)),
    ]:
        picture, text = view(conversation, data)
        assert picture.mode == "RGB" and has(picture, colour) and "converted, at 60 x 40" in text

    shapes = '<rect width="60" height="40" fill="blue"/><rect width="30" height="20" fill="red"/>'
    for size in 'width="60" height="40"', 'width="100%" viewBox="0 0 60 40"':
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{shapes}</svg>'
        picture, text = view(conversation, svg.encode())
        assert has(picture, RED) and has(picture, BLUE, 0.98, 0.98) and "1200 x 800" in text


def test_imagemagick_reads_what_pillow_cannot(conversation):
    conversation.put("files/a.png", data=saved(flag(60, 40), "PNG"))
    conversation.sh("ffmpeg -i a.png -pix_fmt yuv420p a.avif")
    opening = conversation.run("python3 -c 'import PIL.Image; PIL.Image.open(\"a.avif\")'")
    assert "UnidentifiedImageError" in opening["stderr"]
    picture, text = view(conversation, path="a.avif")
    assert has(picture, RED) and has(picture, BLUE, x=0.75) and "converted, at 60 x 40" in text


@pytest.mark.parametrize("kind", ["PDF", "TIFF", "GIF"])
def test_a_page_or_a_frame_is_chosen(conversation, kind):
    second = PIL.Image.new("RGB", (60, 40), BLUE)
    data = saved(flag(60, 40), kind, save_all=True, append_images=[second])
    picture, text = view(conversation, data)
    assert picture.format == "PNG" and has(picture, RED) and "page 1 of 2" in text
    picture, text = view(conversation, page=2)
    assert has(picture, BLUE) and "page 2 of 2" in text
    assert "only 2 pages" in problem(conversation, "view_image", path="image", page=3)["detail"]


def test_what_cannot_be_shown_says_what_to_do(conversation):
    whole = saved(noise(60, 40), "PNG"), saved(noise(60, 40), "JPEG")
    for data in b"", b"PK\3\4 a document", b"%PDF-1.7 cut", *(x[: len(x) // 2] for x in whole):
        conversation.put("files/a", data=data)
        error = problem(conversation, "view_image", path="a")
        assert error["code"] == "not_an_image" and "make a PDF" in error["detail"]
    conversation.sh("truncate -s 257M a")
    assert refusal(conversation, "view_image", path="a") == "too_large"


@pytest.mark.local_only("a node's limits are its template's")
def test_decoding_stays_within_the_configurations_memory(new_conversation):
    conversation = new_conversation(resources={"memory_mb": 64})
    conversation.put("files/a", data=saved(PIL.Image.new("1", (12000, 12000)), "PNG"))
    error = problem(conversation, "view_image", path="a")
    assert error["code"] == "image_not_scaled" and "more memory" in error["detail"]
    assert view(conversation, saved(flag(60, 40), "BMP"))[0].size == (60, 40)


def test_nothing_of_the_conversation_takes_part_in_scaling(workspace, new_conversation):
    ann = new_conversation(max_runs_per_turn=1, env={"PYTHONHOME": "/nowhere"})
    ann = ann.acting(user="ann", turn="t")
    workspace.put(f"users/ann/configs/{ann.id}/secrets/TOKEN", {"value": "very-secret"})
    ann.put("files/a.bmp", data=saved(flag(60, 40), "BMP"))
    ann.put("files/large.bmp", data=saved(flag(2000, 1000), "BMP"))
    ann.sh(
        """echo $TOKEN >>large.bmp; echo "<svg><text>$TOKEN</text></svg>" >a.svg
        python=$(which python3); rm $python; printf '#!/bin/sh\\ntouch /tmp/ran' >$python
        chmod +x $python; echo 'open("/tmp/ran", "w")' >PIL.py"""
    )
    workspace.patch(f"configs/{ann.id}", {"approval": "always"})
    assert has(view(ann, path="a.bmp")[0], RED)
    assert refusal(ann, "read_file", path="/tmp/ran") == "not_found"
    assert len(ann.items("runs")) == 1
    for path in "large.bmp", "a.svg":
        assert refusal(ann, "view_image", path=path) == "holds_secret"


@pytest.mark.parametrize("one_shot", [False, True])
def test_mcp_scales_a_runs_images_and_gives_the_files_too(workspace, conversation, one_shot):
    code = """from PIL import Image
Image.new("RGB", (9000, 90), "red").save("outputs/a.png")
Image.new("RGB", (7, 5)).save("outputs/b.png")
open("outputs/c.png", "w").write("no picture")"""
    workspace.patch("features", {"code_channels": ["account", "api"]})
    client, named = (
        (workspace.as_role("backend"), None) if one_shot else (workspace, conversation.id)
    )
    [result] = mcp_session(client, [tool_call("run_python", code=code)], "sdk", named)["outcomes"]
    assert not result["isError"], result
    text, *files, wide, small = result["content"]
    assert [opened(x["mimeType"], x["data"]).size for x in (wide, small)] == [(2000, 20), (7, 5)]
    assert '"a.png" scaled from 9000 x 90' in text["text"] and 't see "c.png"' in text["text"]
    assert [x["type"] for x in files] == ["resource" if one_shot else "resource_link"] * 2


def test_mcp_keeps_a_results_images_within_one_request(conversation):
    conversation.put("files/a.png", data=saved(noise(1100, 1100), "PNG"))
    calls = [tool_call("run_shell", command="for n in 1 2 3 4 5; do cp a.png outputs/$n.png; done")]
    [result] = mcp_session(conversation, calls, "sdk", conversation.id)["outcomes"]
    images = [block["data"] for block in result["content"] if block["type"] == "image"]
    assert len(images) == 5 and sum(map(len, images)) <= 16_000_000
