"""What several commands share: options, opening the workspace that those name, and printing a table."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer
from rich.table import Column, Table
from typer.core import TyperCommand

from sightmill.core import InputError, terminal
from sightmill.workspace.layout import Workspace

DATA_HELP = (
    "A folder of class folders, a CSV or TSV manifest, or an archive, here or at an address such as s3://bucket/photos."
)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option that takes one value would silently keep the last of several."""
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option in () if ctx.resilient_parsing else given:
            if given[option] > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{' or '.join(option.opts)} is given {given[option]} times. Give it once.")
        return super().parse_args(ctx, args)


def port_option(purpose: str, default: str | bool = True) -> Any:
    return typer.Option(min=1, max=65535, metavar="PORT", help=purpose, show_default=default)


WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace.", show_default="the current folder")
]
ModelOption = Annotated[
    str, typer.Option(metavar="champion|N|FOLDER", help="A version, or a folder that `sightmill export` wrote.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FormatOption = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", case_sensitive=False, help="How to print.")
]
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


def print_table(
    columns: Sequence[Column | str], rows: Iterable[Sequence[str | None]], stream: TextIO | None = None
) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    terminal.console(stream or terminal.stdout()).print(table)
