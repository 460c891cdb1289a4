import shutil

import boto3
import pytest
from moto.server import ThreadedMotoServer
from support import command, git, write_classes

from sightmill.api import versions
from sightmill.core import InputError, ports
from sightmill.workspace import dvc
from sightmill.workspace.git import tag_files
from sightmill.workspace.layout import TRACKED_FILES

pytestmark = pytest.mark.slow


@pytest.fixture
def versioned(workspace, images):
    for number in (1, 2):
        write_classes(images, 1, prefix=f"new-{number}-")
        command("dvc", "repro", "convert", cwd=workspace.root)
        tag_files(workspace.root, (*TRACKED_FILES, "dvc.lock"), f"classifier/v{number}", f"Version {number}")
    return workspace


def push(workspace, config):
    (workspace.root / ".dvc/config.local").write_text(f"[core]\nremote = store\n['remote \"store\"']\n{config}")
    versions.push(workspace)


def test_folder_must_be_mounted_and_gets_the_images_of_versions_from_before_it(versioned, tmp_path):
    disk = tmp_path / "disk"
    with pytest.raises(InputError, match=f"{disk}/backup is missing. Mount"):
        push(versioned, config := "url = ../../disk/backup")
    disk.mkdir()
    push(versioned, config)

    git("clone", versioned.root, clone := tmp_path / "clone", cwd=tmp_path)
    shutil.copy(versioned.root / ".dvc/config.local", clone / ".dvc")
    git("checkout", "classifier/v1", "--", "params.yaml", "dvc.lock", cwd=clone)
    command("dvc", "pull", "--force", "snapshot/images", "snapshot/index.json", "snapshot/ledger.csv", cwd=clone)
    assert [path.name for path in clone.glob("snapshot/images/blue/new-*")] == ["new-1-0.png"]

    shutil.rmtree(disk / "backup")
    with pytest.raises(InputError, match="pushed to before"):
        push(versioned, config)
    assert list(disk.iterdir()) == []


@pytest.mark.parametrize("version_aware", [False, True])
def test_s3_is_asked_what_it_has(versioned, tmp_path, monkeypatch, version_aware):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer(ports.LOOPBACK, port := ports.free(), verbose=False)
    server.start()
    try:
        address = f"http://{ports.LOOPBACK}:{port}"
        s3 = boto3.client("s3", "us-east-1", endpoint_url=address, aws_access_key_id="a", aws_secret_access_key="b")
        s3.create_bucket(Bucket="backup")
        s3.put_bucket_versioning(Bucket="backup", VersioningConfiguration={"Status": "Enabled"})

        def stored():
            return {item["Key"] for item in s3.list_objects_v2(Bucket="backup")["Contents"]}

        keys = "access_key_id = a\nsecret_access_key = b\nregion = us-east-1"
        keys += f"\nversion_aware = {version_aware}"
        push(versioned, config := f"url = s3://backup\nendpointurl = {address}\n{keys}")
        whole, index = stored(), dvc.current(versioned.dvc_lock)["snapshot/index.json"]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "b")
        versions.clone(str(versioned.root), clone := tmp_path / "clone")
        assert len(list(clone.glob("snapshot/images/*/*"))) == 96
        assert "access_key" not in "".join(path.read_text() for path in clone.glob(".dvc/config*"))

        lost = f"files/md5/{index[:2]}/{index[2:]}"
        for file in (versioned.root / ".dvc/cache" / lost, dvc.object_in(versioned.originals, index)):
            file.unlink()
        for key in (key for key in whole if not key.endswith(".dir")):
            s3.delete_object(Bucket="backup", Key=key)
        with pytest.raises(InputError, match=r"lacks files of classifier/v2, and"):
            push(versioned, config)
        assert lost not in stored()
        assert len(stored()) > 96
    finally:
        server.stop()
