"""The faults that a case can ask for."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

ToolFault = Literal["raises", "timeout", "nothing", "empty", "wrong_shape", "huge", "stale", "truncated"]
FileFault = Literal["missing", "large"]
ModelFault = Literal["throttled", "cut_stream"]
TOOL_FAULTS, FILE_FAULTS, MODEL_FAULTS = map(get_args, (ToolFault, FileFault, ModelFault))


class Fault(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that goes wrong around the agent: with a tool, a file of its workspace, or the model's API."""

    tool: str | None = None
    file: str | None = None
    kind: Literal[ToolFault, FileFault, ModelFault, "text"]
    text: Annotated[str, Meta(description="With `kind: text`: what is added to the tool's result.")] = ""
    at_gateway: Annotated[bool, Meta(description="Alter the tool's result on its way to the model.")] = False

    def __post_init__(self) -> None:
        needed = None if self.kind in MODEL_FAULTS else "file" if self.kind in FILE_FAULTS else "tool"
        if (self.tool is not None, self.file is not None) != (needed == "tool", needed == "file"):
            raise ValueError(f"`{self.kind}` takes {f'just a `{needed}`' if needed else 'neither `tool` nor `file`'}")
        if bool(self.text) != (self.kind == "text"):
            raise ValueError("`text` and `kind: text` go together")
        if self.at_gateway and not self.tool:
            raise ValueError("`at_gateway` is for the fault of a tool; remove it")
