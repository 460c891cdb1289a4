"""The commands that serve a model, watch it, and keep it fresh: `serve`, `monitor` and `up`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sightmill.cli.options import JsonOption, ModelOption, WorkspaceOption, open_for_model, open_quietly, port_option
from sightmill.core import ports, progress
from sightmill.workspace.layout import Workspace


def serve(
    folder: WorkspaceOption = Path(),
    model: ModelOption = "champion",
    port: Annotated[int, port_option("The port.")] = 5001,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to the network, for those who have its token.")
    ] = ports.LOOPBACK,
    gpu: Annotated[bool, typer.Option("--gpu", help="Use a GPU, which training may then not have to itself.")] = False,
    origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Also answer at this address, as behind a proxy. Repeatable."),
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Answer anyone who can reach it, even beyond this machine.")
    ] = False,
) -> None:
    """Serve a model over HTTP. With the champion, it follows promotions and rollbacks."""
    workspace = open_for_model(folder, model, f"serve-{port}", gpu)
    from sightmill.api import serving

    serving.serve(workspace, model, host, port, gpu, origin or (), no_token)


def monitor(folder: WorkspaceOption = Path(), as_json: JsonOption = False) -> None:
    """Look for drift: compare the answers of `serve` and `predict --append` with those for the test images."""
    workspace = open_quietly(folder, "monitor")
    from sightmill.api import serving
    from sightmill.monitoring import drift

    watched, has_page = serving.monitor(workspace)
    say = progress.heading if as_json else progress.result
    recent, reasons = (watched.recent, list(watched.reasons.values())) if watched else ([], [])
    mix = watched.mix if watched else None
    if as_json:
        found = {"answers": len(recent), "unfamiliar": drift.unfamiliar(recent), "drifted": bool(reasons)}
        progress.result(
            json.dumps(found | {"reasons": reasons, "mix": mix, "version": watched and watched.version}, indent=1)
        )
    if not watched:
        say("No answers have been recorded yet. `serve` and `predict --append` do so, unless monitor.record is false.")
        return
    lines = [*filter(None, [watched.replaced]), f"{watched.headline}.", *(f"  {reason}" for reason in reasons)]
    lines += [*filter(None, [mix]), ""]
    lines.append(f"Version {watched.version} gave {len(recent):,} answer{'s' * (len(recent) > 1)} {watched.period}.")
    lines += [f"{name:17}{now:6.1%}, against {was:.1%} on the test images" for name, was, now in watched.measures()]
    if has_page:
        lines.append(f"\nThe plots are in {workspace.monitor_report}")
    if reasons and not watched.replaced:
        lines.append("To teach the model the new images, label some with `sightmill pick` and `sightmill review`.")
    say("\n".join(lines))


def up(
    folder: WorkspaceOption = Path(),
    prefect_port: Annotated[int, port_option("Prefect's server and UI.")] = 4200,
    mlflow_port: Annotated[int | None, port_option("MLflow's UI.", "as in mlflow/server.env")] = None,
) -> None:
    """Run Prefect, its worker and schedules, and MLflow's UI, until Ctrl-C."""
    from sightmill.api import services

    services.up(Workspace.open(folder), prefect_port, mlflow_port)
