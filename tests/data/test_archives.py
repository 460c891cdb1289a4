import io
import shutil
import tarfile
import zipfile

import pytest
from audits import audited, listed, rows, touch
from support import make_workspace, read_json, run_stages

from sightmill.core import InputError
from sightmill.data.files import archives


def pack(folder, kind):
    return folder.with_name(shutil.make_archive(folder, kind, folder.parent, folder.name).rpartition("/")[2])


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("with_manifest", [False, True])
def test_archive_reads_as_its_folder_does(tmp_path, kind, with_manifest):
    folder = touch(tmp_path / "data", "train/é/1.png", "train/b/1.png", "test/b/2.png", "__MACOSX/b/1.png")
    if with_manifest:
        (folder / "labels.csv").write_text("id,label\ntrain/é/1,x\ntrain/b/1,y\ntest/b/2,y\n")
    listing = listed(pack(folder, kind))
    assert rows(listing) == rows(listed(folder))
    assert {file.label for file in listing.files} == set("xy" if with_manifest else "éb")
    assert all(b"".join(file.content.chunks()).decode() == file.path for file in listing.files)


@pytest.mark.parametrize("name", ["../outside.png", "a/../../outside.png", "{tmp}/outside.png"])
def test_member_that_points_outside_is_refused(tmp_path, name):
    name = name.format(tmp=tmp_path)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    for path in (tmp_path / "a.zip", tmp_path / "a.tar"):
        with pytest.raises(InputError, match="points outside"):
            listed(path)


def test_endlessly_nested_folders_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/" * 2000 + "1.png", "x")
    with pytest.raises(InputError, match="folders over 100 deep"):
        listed(tmp_path / "a.zip")


def test_link_in_a_tar_is_followed_only_to_another_member(tmp_path, images):
    shutil.copyfile(images / "red/0.png", tmp_path / "private.png")
    (images / "red/outer.png").symlink_to(tmp_path / "private.png")
    (images / "red/inner.png").symlink_to("1.png")
    findings = audited(pack(images, "tar"))
    assert [file.path for file in findings.skipped] == ["red/outer.png"]
    assert [copies.paths for copies in findings.duplicates] == [["red/1.png", "red/inner.png"]]


def test_archive_that_expands_past_the_limit_is_refused_from_its_header(tmp_path):
    member = tarfile.TarInfo("a/1.png")
    member.size = archives.FREE_BYTES + 1
    (tmp_path / "a.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(InputError, match="expands past the limit"):
        listed(tmp_path / "a.tar")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_cut_archive_is_refused(images, kind):
    path = pack(images, kind)
    whole = path.read_bytes()
    # Cuts at a header and inside a file, which tarfile treats differently.
    for blocks in range(8):
        path.write_bytes(whole[: (len(whole) // 1024 + blocks) * 512])
        with pytest.raises(InputError, match="cannot be read as an archive"):
            listed(path)


@pytest.mark.slow
def test_unchanged_archive_is_not_opened_again(tmp_path, images, monkeypatch):
    path = pack(images, "gztar")
    workspace = make_workspace(tmp_path / "ws", path)
    run_stages(workspace, last="ingest")
    index = read_json(workspace.index)
    with monkeypatch.context() as patch:
        patch.setattr(archives, "members", None)
        run_stages(make_workspace(tmp_path / "ws", path), last="ingest")
    assert read_json(workspace.index) == index

    (workspace.images / "red/0.png").write_bytes(b"edited")
    run_stages(workspace, last="ingest")
    assert (workspace.images / "red/0.png").read_bytes() == (images / "red/0.png").read_bytes()

    (images / "red/1.png").unlink()
    pack(images, "gztar")
    run_stages(workspace, last="ingest")
    assert len(read_json(workspace.index)["files"]) == 89
