"""Run the stages through DVC, so that a flow and `dvc repro` share one cache and one lock file."""

import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from prefect import get_run_logger, runtime, task
from prefect.cache_policies import NO_CACHE

from sightmill.core import errors, processes, progress
from sightmill.core.params import file as params_file
from sightmill.services import launcher
from sightmill.workspace import dvc, dvc_internals
from sightmill.workspace.backup import branch
from sightmill.workspace.layout import Workspace
from sightmill.workspace.writer import writing

# A `dvc repro` that was started beside this run holds DVC's own lock until its first stage is refused.
_TRIES_WHILE_BUSY = 6


class _Busy(errors.InputError):
    pass


def taking_turns(workspace: Workspace) -> AbstractContextManager[None]:
    return writing(workspace, lambda: get_run_logger().info("Waiting for another run in this workspace to finish"))


def run_stages(workspace: Workspace, after_ingest: Callable[[], None] = lambda: None) -> None:
    dvc_internals.repair(workspace)
    params = params_file.load(workspace.params)
    if branch.is_shared(workspace.root):
        take_in(workspace, params.registry.name)
    if params.race.choose:
        race(workspace)
    with launcher.running(workspace.log("launcher")):
        for stage in dvc.stage_order(workspace.root):
            run_stage(workspace, stage)
            if stage == "ingest":
                after_ingest()


@task(name="take_in", cache_policy=NO_CACHE)
def take_in(workspace: Workspace, name: str) -> None:
    """Training can go on without it. `register` asks again, and cannot."""
    # Imported late, since it loads MLflow.
    from sightmill.workspace.backup import merging

    try:
        merging.pull(workspace, name)
    except errors.Failure as error:
        progress.heading(warning := f"Warning: this run lacks whatever other clones have pushed. {error}")
        get_run_logger().warning("%s", warning)


@task(name="race", cache_policy=NO_CACHE)
def race(workspace: Workspace) -> None:
    """It is no stage, since it changes params.yaml."""
    progress.heading("Choosing the recipe")
    variables = {progress.RELAY_VARIABLE: "1"}
    with processes.start(["sightmill.workspace.race"], workspace.root, variables, stderr=subprocess.STDOUT) as process:
        failure, _ = processes.relay(process, _logging("race"))
    if process.returncode:
        raise failure or errors.Failure(
            f"Choosing the recipe failed. See {workspace.log('race')}, or skip it with -S 'race.choose=[]'."
        )


def _logging(name: str) -> Callable[[progress.Event], None]:
    logger = get_run_logger()

    def log(event: progress.Event) -> None:
        if event.kind != "progress" or event.milestone:
            logger.info("%s: %s", name, event.text.strip())

    return log


# DVC decides what is up to date, so Prefect caches nothing.
@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(workspace: Workspace, stage: str) -> None:
    progress.heading(stage)
    get_run_logger().info("%s: Starting", stage)
    for tries_left in reversed(range(_TRIES_WHILE_BUSY)):
        try:
            with dvc_internals.lockfile_backup(workspace):
                return _reproduce(workspace, stage)
        except _Busy:
            if not tries_left:
                raise
            time.sleep(2)


def _reproduce(workspace: Workspace, stage: str) -> None:
    logger, started = get_run_logger(), time.monotonic()
    flow_run = str(runtime.flow_run.id)
    settings = {"DVC_ROOT": str(workspace.root), processes.FLOW_RUN_VARIABLE: flow_run, progress.RELAY_VARIABLE: "1"}
    command = ["dvc", "repro", "--single-item", stage]
    with processes.start(command, workspace.root, settings, stderr=subprocess.STDOUT) as process:
        failure, said = processes.relay(process, _logging(stage))
    if process.returncode:
        raise failure or _unexplained(workspace, stage, said)
    ran = any(line.startswith("> ") for line in said)
    if ran or any(f"Stage '{stage}'" in line for line in said):
        ending = f"Done in {time.monotonic() - started:.0f} s" if ran else "Up to date"
        logger.info("%s: %s", stage, ending)
        progress.note(ending)


def _unexplained(workspace: Workspace, stage: str, said: list[str]) -> errors.Failure:
    """For a stage that died without a word, or an error of DVC's own."""
    complaint = next((line for line in said if line.startswith("ERROR")), "DVC was stopped")
    if complaint.endswith(("exited with -9", "exited with 137")):
        return errors.Failure(
            f"The {stage} stage was killed. If the machine ran out of memory, lower train.batch_size, or "
            "image.height and image.width. Run again to go on from where it stopped."
        )
    if "Unable to acquire lock" in complaint or any("is busy" in line or "are busy" in line for line in said):
        return _Busy(f"Another DVC command is using {workspace.root}. Run again when it has finished.")
    cause = complaint.removeprefix("ERROR: ")
    return errors.disk_full(" ".join(said)) or errors.Failure(
        f"The {stage} stage failed ({cause}). See {workspace.log(stage)}."
    )
