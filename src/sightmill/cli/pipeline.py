"""The commands that make a workspace and run its pipeline."""

import shlex
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from sightmill.cli.options import DATA_HELP, Command, WorkspaceOption, overrides_option
from sightmill.core import InputError, progress
from sightmill.services import launcher


class RunCommand(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Answer `--epochs 3` with the way to set that param."""
        known = {name for parameter in self.get_params(ctx) for name in parameter.opts}
        for word, following in pairwise([*args, "VALUE"]):
            option, _, value = word.partition("=")
            if option.startswith("--") and option not in known and not ctx.resilient_parsing:
                from sightmill.core.params.file import meant_by

                if key := meant_by(option[2:].replace("-", "_")):
                    raise InputError(f"There is no option {option}. Set that param with -S {key}={value or following}.")
        return super().parse_args(ctx, args)


def run(
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help=f"{DATA_HELP} It is remembered.")] = None,
    folder: WorkspaceOption = Path(),
    overrides: Annotated[list[str] | None, overrides_option("Set a param in params.yaml.")] = None,
    network: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Move to this network, with its preset. The versions so far are kept."),
    ] = None,
    race: Annotated[
        bool, typer.Option("--race", help="Choose the input size and the crops again, by trying them on your images.")
    ] = False,
) -> None:
    """Train, evaluate and register a model. Only the stages that a change affects are run."""
    from sightmill.api import pipeline
    from sightmill.core.params.file import parse_overrides

    if not pipeline.join_cluster(folder):
        pipeline.train(
            folder, data, parse_overrides([*["race.choose=[size, crop]"] * race, *(overrides or ())]), network
        )


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make the workspace.")],
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help=DATA_HELP, show_default="the built-in sample")
    ] = None,
) -> None:
    """Make a workspace without training, to look over params.yaml first."""
    from sightmill.api import pipeline

    pipeline.init(folder, data)
    progress.result(f"Look over {folder / 'params.yaml'}, then: sightmill run -w {shlex.quote(str(folder))}")


def doctor(folder: WorkspaceOption = Path()) -> None:
    """Show versions, the devices that TensorFlow sees, and what training would use."""
    from sightmill.api import pipeline

    for name, fact in pipeline.diagnose(folder):
        progress.result(f"{name:22}{fact}")


def stage(name: str) -> None:
    """Run one stage. This is what dvc.yaml calls."""
    launcher.run_stage(name)
