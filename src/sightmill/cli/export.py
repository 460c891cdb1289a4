"""`sightmill export`."""

import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sightmill.cli.options import WorkspaceOption
from sightmill.core import progress, terminal
from sightmill.workspace.layout import Workspace


class Format(StrEnum):
    onnx = "onnx"
    tflite = "tflite"
    savedmodel = "savedmodel"


def export(
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder, or an earlier export.")],
    folder: WorkspaceOption = Path(),
    model: Annotated[str, typer.Option(metavar="champion|N", help="The version to export.")] = "champion",
    model_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The model's format.")
    ] = Format.onnx,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise it to about a quarter of the size.")] = False,
) -> None:
    """Write a folder that classifies images without Sightmill, TensorFlow or the workspace."""
    workspace, target = Workspace.open(folder), target.expanduser()
    # Not the export stage's log.
    terminal.divert_libraries(workspace.log("export-command"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from sightmill.api import exports as exporting

    result = exporting.export(workspace, model, target, model_format.value, int8)
    requirements, script = (shlex.quote(str(target / name)) for name in ("requirements.txt", "predict.py"))
    progress.result(
        f"Exported  version {result.exported.version} to {target}, as {model_format}{', in 8 bits' * int8}\n"
        f"Size      {result.bytes / 1e6:,.1f} MB\n"
        f"Speed     {1000 * result.agreement.seconds:,.1f} ms an image here, without decoding it\n"
        f"Agreement with the original on {result.checked_on}: {result.agreement}\n"
        f"Next      pip install -r {requirements}\n"
        f"          python {script} IMAGE_OR_FOLDER"
    )
