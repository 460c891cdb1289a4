"""Workspaces that share a git remote and a DVC remote, with models that need no training."""

import synthetic
from support import COLOURS, command, git, run_stages, write_image

from sightmill.api import labelling
from sightmill.workspace import dvc


def share(workspace, folder, remote=None):
    """Returns the address to clone."""
    git("init", "--bare", origin := folder / "origin.git", cwd=folder)
    git("remote", "add", "origin", origin, cwd=workspace.root)
    with (workspace.root / ".dvc/config").open("a") as config:
        config.write(f"    remote = store\n['remote \"store\"']\n    url = {remote or folder / 'store'}\n")
    return str(origin)


def train(workspace, temperature):
    """With the snapshot in DVC's cache, as after a run."""
    command("dvc", "repro", "convert", cwd=workspace.root)
    synthetic.export(workspace, temperature, {})
    run_stages(workspace, "evaluate")
    return dvc.current(workspace.dvc_lock)


def label(workspace, folder, name, colour):
    write_image(folder / name, COLOURS[colour])
    (table := folder / "labels.csv").write_text(f"path,label\n{name},{colour}\n")
    labelling.import_labels(workspace, table)
