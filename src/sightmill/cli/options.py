"""What several commands share: options, and opening the workspace that those name."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sightmill.core import terminal
from sightmill.workspace.layout import Workspace


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


DATA_HELP = "A folder of class folders, a CSV or TSV manifest, or an archive."


def port_option(purpose: str, default: str | bool = True) -> Any:
    return typer.Option(min=1, max=65535, metavar="PORT", help=purpose, show_default=default)


WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace.", show_default="the current folder")
]
ModelOption = Annotated[
    str, typer.Option(metavar="champion|N|FOLDER", help="A version, or a folder that `sightmill export` wrote.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with the pictures.")]


def overrides_option(purpose: str) -> Any:
    return typer.Option("--set-param", "-S", metavar="KEY=VALUE", help=f"{purpose} Repeatable.")


def open_quietly(folder: Path, log: str) -> Workspace:
    """For a command that is not a run."""
    _keep_quiet((workspace := Workspace.open(folder)).log(log))
    return workspace


def open_for_model(folder: Path, model: str, log: str | None, gpu: bool = False) -> Workspace | None:
    """As `open_quietly`, unless the model is an exported folder, which needs no workspace."""
    from sightmill.workspace.versions.models import workspace_of

    workspace = workspace_of(folder, model)
    _keep_quiet(workspace.log(log) if workspace and log else None, gpu)
    return workspace


def _keep_quiet(log: Path | None, gpu: bool = False) -> None:
    terminal.divert_libraries(log)
    # Models answer on the CPU, as in evaluation, so that the two agree and a training keeps its card.
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
