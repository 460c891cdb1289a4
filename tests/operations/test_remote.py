import pytest
from support import command, git, write_classes

from sightmill.core import Failure
from sightmill.core.git import tag_files
from sightmill.core.workspace import TRACKED_FILES
from sightmill.operations import remote


@pytest.mark.slow
def test_images_of_versions_from_before_the_remote_are_pushed_too(workspace, images, tmp_path):
    for number in (1, 2):
        write_classes(images, 1, prefix=f"new-{number}-")
        command("dvc", "repro", "convert", cwd=workspace.root)
        tag_files(workspace.root, (*TRACKED_FILES, "dvc.lock"), f"classifier/v{number}", f"Version {number}")
    (blocked := tmp_path / "remote").touch()
    command("dvc", "remote", "add", "--default", "store", "../remote", cwd=workspace.root)
    with pytest.raises(Failure, match="`dvc push` failed"):
        remote.push(workspace, remote.address(workspace))
    blocked.unlink()
    remote.push(workspace, remote.address(workspace))

    git("clone", workspace.root, clone := tmp_path / "clone", cwd=tmp_path)
    command("dvc", "remote", "add", "--default", "store", "../remote", cwd=clone)
    git("checkout", "classifier/v1", "--", "params.yaml", "dvc.lock", cwd=clone)
    command("dvc", "pull", "--force", "snapshot/images", "snapshot/index.json", "snapshot/ledger.csv", cwd=clone)
    assert [path.name for path in clone.glob("snapshot/images/blue/new-*")] == ["new-1-0.png"]
