"""The command line. Commands import what they need when called, so that --help is quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from sightmill.cli import datasets, labelling, models, pipeline, predict, servers
from sightmill.cli.options import Command
from sightmill.core import processes

app = typer.Typer(
    help="Turn a folder of labelled images into a versioned, evaluated, servable classifier.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sightmill {version('sightmill')}")
        raise typer.Exit


_Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")]


@app.callback()
def _options(_: _Version = False) -> None: ...


app.command(cls=pipeline.RunCommand)(pipeline.run)
_MODEL_COMMANDS = (
    predict.predict,
    datasets.evaluate,
    models.export,
    models.models,
    models.promote,
    models.push,
    models.clone,
    models.prune,
    servers.serve,
    servers.monitor,
    labelling.pick,
    labelling.review,
)
for command in (pipeline.init, datasets.check, *_MODEL_COMMANDS, servers.up, pipeline.doctor):
    app.command(cls=Command)(command)
app.command(hidden=True)(pipeline.stage)


def main() -> None:
    processes.main(app)
