"""The image files that a case names, as a part of its input. That is also how they count in its fingerprint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentlens.core.limits import MAX_ALL_IMAGE_BYTES, MAX_IMAGE_BYTES
from agentlens.core.media import image_url
from agentlens.core.messages import as_content, as_parts, image_part, is_messages, with_images
from agentlens.suite.parsing.problems import Place, quoted


class ImageReader:
    """Cases that name one file share its content."""

    def __init__(self) -> None:
        self._urls: dict[Path, str | None] = {}
        self._bytes = 0

    def read(self, paths: Sequence[Path], place: Place) -> tuple[str, ...]:
        for path in paths:
            if path not in self._urls:
                self._urls[path] = self._url_of(path, place)
        return tuple(url for path in paths if (url := self._urls[path]))

    def _url_of(self, path: Path, place: Place) -> str | None:
        name = quoted(path.name)
        try:
            with path.open("rb") as file:
                content = file.read(MAX_IMAGE_BYTES + 1)
        except OSError as error:
            place.report(f"{name} cannot be read ({error.strerror}).")
            return None
        if len(content) > MAX_IMAGE_BYTES:
            place.report(f"{name} is larger than {MAX_IMAGE_BYTES >> 20} MiB; scale it down.")
            return None
        self._bytes += len(content)
        if self._bytes > MAX_ALL_IMAGE_BYTES:
            place.stop(f"the suite's images take more than {MAX_ALL_IMAGE_BYTES >> 20} MiB; scale them down.")
        if (url := image_url(content)) is None:
            remedy = "run `git lfs pull`" if content.startswith(b"version https://git-lfs") else "convert it"
            place.report(f"{name} is not a PNG, JPEG, GIF or WebP image; {remedy}.")
        return url


def input_with_images(given: Any, urls: Sequence[str], place: Place) -> Any:
    if is_messages(given):
        return with_images(given, urls)
    if not isinstance(given, dict):
        return [*map(image_part, urls), *as_parts(as_content("" if given is None else given))]
    if "images" in given:
        place.report("the case's `images` would replace those of its `input`; rename that key.")
    return {**given, "images": list(urls)}
