"""The image files that cases name."""

import base64

import pytest

from agentlens.core.limits import MAX_IMAGE_BYTES

FORMATS = {
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "jpeg": b"\xff\xd8\xff\xe1\0\x10Exif",
    "gif": b"GIF89a\x01\0\x01\0",
    "webp": b"RIFF\xff\xfb\x03\0WEBPVP8 ",
}


def test_a_table_names_images_whose_kind_is_read_from_their_content(folder):
    for kind, content in FORMATS.items():
        folder.write(f"{kind} file.png", content)
    rows = "a,Which?,png file.png; jpeg file.png|gif file.png;webp file.png\nb,None?,\nc,Again?,png file.png"
    first, second, third = folder.cases_in("a.csv", f"id,input.question,images\n{rows}")
    urls = [f"data:image/{kind};base64,{base64.b64encode(content).decode()}" for kind, content in FORMATS.items()]
    assert (first.input, second.input) == ({"question": "Which?", "images": urls}, {"question": "None?"})
    assert third.images[0] is first.images[0]


@pytest.mark.parametrize(
    ("content", "case", "message"),
    [
        (b"", "input: x, images: b.png", "there is no file `b.png`"),
        (b"<svg/>", "input: x, images: a.png", "not a PNG, JPEG, GIF or WebP image; convert it"),
        (b"version https://git-lfs.github.com/spec/v1", "input: x, images: a.png", "run `git lfs pull`"),
        (bytes(MAX_IMAGE_BYTES + 1), "input: x, images: a.png", "larger than 20 MiB"),
        (FORMATS["png"], "input: {images: 2}, images: a.png", "would replace those of its `input`"),
    ],
    ids=["missing", "svg", "lfs", "large", "clash"],
)
def test_an_image_that_cannot_be_sent_is_refused(folder, content, case, message):
    folder.write("a.png", content)
    (line,) = folder.refusal(folder.case, case).splitlines()
    assert line.startswith("suite.yaml:3: ") and message in line
