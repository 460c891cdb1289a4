"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def port_option(purpose: str, default: str | bool = True) -> Any:
    return typer.Option(min=1, max=65535, metavar="PORT", help=purpose, show_default=default)


WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace.", show_default="the current folder")
]
