"""Options that several commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sightmill.core import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def port_option(purpose: str, default: str | bool = True) -> Any:
    return typer.Option(min=1, max=65535, metavar="PORT", help=purpose, show_default=default)


WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", "-w", metavar="DIR", help="The workspace.", show_default="the current folder")
]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A folder, a CSV or TSV manifest, or an archive.")]
ModelOption = Annotated[
    str, typer.Option(metavar="champion|N|FOLDER", help="A version, or a folder that `sightmill export` wrote.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with the pictures.")]


def check_report(report: Path, *data: Path, option: str = "--report") -> None:
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise InputError(f"{option} {report} is not an HTML file's name. Give one such as report.html.")
    if any(report.resolve().is_relative_to(folder.resolve()) for folder in data):
        raise InputError(f"{report} would be among the images, where Sightmill never writes. Choose another place.")
    if not os.access(report.parent, os.W_OK) or not report.parent.is_dir():
        raise InputError(f"{report.parent} is not a folder that you can write to. Choose another place for the report.")
