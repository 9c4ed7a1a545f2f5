"""What a suite says that a model costs."""

from typing import Annotated

from msgspec import Meta, Struct

Rate = Annotated[float, Meta(ge=0)]


class Price(Struct, frozen=True, kw_only=True):
    """Dollars per million tokens."""

    input: Rate
    output: Rate
    cached_input: Rate | None = None
