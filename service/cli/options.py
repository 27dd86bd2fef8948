"""Options that several commands share.

An option left at None falls back to its WATCHWORD_* variable, and then to the default in the settings class.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class ReviewChoice(StrEnum):
    off = "off"
    auto = "auto"
    all = "all"


def create_option(name: str, help: str, **kwargs: Any) -> Any:
    """Create the option `--some-name`, which can also be set by WATCHWORD_SOME_NAME."""
    return typer.Option(f"--{name}", envvar=f"WATCHWORD_{name.upper().replace('-', '_')}", help=help, **kwargs)


Review = Annotated[
    ReviewChoice | None,
    create_option("review", "What the vision-language model reviews: nothing, what a budget allows (default), or all."),
]
Sensitivity = Annotated[
    float | None, create_option("sensitivity", "Higher raises more incidents; 0.5 by default.", min=0, max=1)
]
Encoder = Annotated[
    str | None, create_option("encoder", "An open_clip model on the hub, or a directory.", metavar="NAME")
]
Detector = Annotated[
    str | None, create_option("detector", "A transformers object detector on the hub, or a directory.", metavar="NAME")
]
VideoEncoder = Annotated[
    str | None, create_option("video-encoder", "An X-CLIP model on the hub, or a directory.", metavar="NAME")
]
VlmModel = Annotated[
    str | None,
    create_option("vlm-model", "A transformers VLM or directory, or the model's name on the server.", metavar="NAME"),
]
VlmUrl = Annotated[str | None, create_option("vlm-url", "An OpenAI-compatible server, such as vLLM's.", metavar="URL")]
Host = Annotated[str | None, create_option("host", "The address to listen on; 127.0.0.1 by default.")]
Port = Annotated[int | None, create_option("port", "The port to listen on; 8000 by default.", min=0, max=65535)]
DataDir = Annotated[
    Path | None, create_option("data-dir", "The directory for all stored data.", metavar="DIR", file_okay=False)
]
RedisUrl = Annotated[
    str | None,
    create_option("redis-url", "An external Redis. If the URL has a password, use the variable.", metavar="URL"),
]

# service.batch.scan_request reads these two variables, one phrase per line, because Typer would split at every space.
Abnormal = Annotated[
    list[str] | None,
    typer.Option("--abnormal", metavar="TEXT", help="An event to detect. Repeatable. Also WATCHWORD_ABNORMAL."),
]
Normal = Annotated[
    list[str] | None,
    typer.Option("--normal", metavar="TEXT", help="A normal activity. Repeatable. Also WATCHWORD_NORMAL."),
]
DefinitionsFile = Annotated[
    Path | None,
    create_option("definitions", "What is normal and abnormal: JSON, a plain list or prose.", metavar="FILE"),
]
Partial = Annotated[bool, create_option("partial", "Skip unclear sentences of the definitions, with a warning.")]
ProfileFile = Annotated[Path | None, create_option("profile", "A profile from `watchword learn`.", metavar="FILE")]
JsonOutput = Annotated[bool, create_option("json", "Print JSON instead of the table.")]
ReportFile = Annotated[Path | None, create_option("report", "Also write a standalone web page.", metavar="FILE.html")]
DatasetDirectory = Annotated[
    Path, typer.Argument(metavar="SET_DIR", help="Videos with a labels.csv, or a public dataset as it was published.")
]
