"""`sightmill run`."""

from pathlib import Path
from typing import Any

from sightmill.artifacts import Verdict
from sightmill.core import processes, progress, terminal
from sightmill.services import launcher
from sightmill.services.prefect_server import prefect_server
from sightmill.workspace.setup import prepared


def train(folder: Path, data: str | None, settings: dict[str, Any], network: str | None) -> Verdict:

    with (
        prepared(folder, data, settings, network) as workspace,
        processes.passing_on({processes.CALLER_VARIABLE: str(Path.cwd())}),
    ):
        terminal.divert_libraries(workspace.log("run"))
        try:
            with launcher.running(workspace.log("launcher")), prefect_server(workspace):
                from sightmill.flows.train import train as flow

                flow(str(workspace.root))
        except KeyboardInterrupt:
            progress.heading("Interrupted. Run the same command to go on from where it stopped.")
            raise
        return Verdict.read(workspace.verdict)
