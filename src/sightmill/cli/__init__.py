"""The command line. Commands import what they need when called, so that --help is quick."""

import os
import traceback
from contextlib import suppress

import typer

from sightmill.cli import check, doctor, models, pipeline, predict, serve, up
from sightmill.core import processes, progress, terminal
from sightmill.core.errors import Failure, explain

app = typer.Typer(
    help="Turn a folder of labelled images into a versioned, evaluated, servable classifier.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=pipeline.RunCommand)(pipeline.run)
for command in (
    pipeline.init,
    check.check,
    predict.predict,
    models.models,
    models.promote,
    models.prune,
    serve.serve,
    up.up,
    doctor.doctor,
):
    app.command()(command)
app.command(hidden=True)(pipeline.stage)


def main() -> None:
    status = execute()
    processes.finish()
    os._exit(status)


def execute() -> int:
    """Run the command in sys.argv, and return its exit status."""
    try:
        app()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        if not isinstance(error, Failure):
            # The log may be on the disk that is full.
            with suppress(OSError):
                traceback.print_exc()
        failure = explain(error, terminal.log_file())
        progress.failure(failure)
        return failure.exit_code
    return 0
