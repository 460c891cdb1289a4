"""Sources in a bucket. Moto is the server, behind a proxy that counts requests and spoils some."""

import hashlib
import shutil
import sys
import uuid
from types import SimpleNamespace

import buckets
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer
from support import COLOURS, make_workspace, run_stages, write_classes, write_image

from sightmill.api import audit, daily, labelling
from sightmill.api.model import Model
from sightmill.api.predictor import Asked
from sightmill.artifacts import Index, Pick
from sightmill.core import Failure, InputError, addresses, ports
from sightmill.core.params import file as params_file
from sightmill.review.desk import Desk
from sightmill.workspace import arrivals, source
from sightmill.workspace.setup import prepare
from sightmill.workspace.versions import models


@pytest.fixture(scope="module")
def _moto():
    server = ThreadedMotoServer(ports.LOOPBACK, port := ports.free(), verbose=False)
    server.start()
    env = buckets.variables(f"http://{ports.LOOPBACK}:{port}")
    yield env, buckets.client(env)
    server.stop()


@pytest.fixture
def bucket(_moto, tmp_path, monkeypatch):
    """With 12 images under photos/, which are listed 5 at a time."""
    (env, s3), name = _moto, f"b{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    buckets.upload(s3, local := write_classes(tmp_path / "local", 4), name, "photos")
    with buckets.watching(env["AWS_ENDPOINT_URL"]) as watcher:
        extra = {"AWS_ENDPOINT_URL": watcher.address, "AWS_MAX_ATTEMPTS": "2", "MOTO_S3_DEFAULT_MAX_KEYS": "5"}
        for variable, value in (env | extra).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        yield SimpleNamespace(
            top=f"s3://{name}",
            photos=f"s3://{name}/photos",
            local=local,
            watcher=watcher,
            put=lambda key, content: s3.put_object(Bucket=name, Key=key, Body=content),
            delete=lambda key: s3.delete_object(Bucket=name, Key=key),
        )


def ingest(workspace):
    run_stages(workspace, last="ingest")
    return {entry.name: entry.digest for entry in Index.read(workspace.index).files}


def new_image(tmp_path):
    write_image(file := tmp_path / f"{uuid.uuid4()}.png", (9, 200, 200), (16, 16))
    return file.read_bytes()


def test_only_what_changed_is_downloaded_and_the_snapshot_is_the_only_copy(bucket, tmp_path):
    workspace = prepare(tmp_path / "ws", f"{bucket.photos}/", {})
    assert params_file.load(workspace.params).data.path == bucket.photos
    assert ingest(workspace) == ingest(make_workspace(tmp_path / "other", bucket.local))
    assert len(bucket.watcher.take()[0]) == 12

    arrivals.remember_start(workspace)
    bucket.put("photos/red/0.png", changed := new_image(tmp_path))
    bucket.put("photos/red/new.png", new_image(tmp_path))
    bucket.delete("photos/blue/0.png")
    prepare(workspace.root, None, {})
    arrivals.check_source(workspace, params_file.load(workspace.params))
    assert "blue/0.png" not in ingest(workspace)
    # Three listings, of three pages each.
    assert bucket.watcher.take() == (["photos/red/0.png", "photos/red/new.png"], 9)
    assert (workspace.images / "red/0.png").read_bytes() == changed
    assert [file.is_symlink() for file in workspace.downloads.rglob("*.png")] == [True] * 12

    (copy := workspace.images / "red/0.png").write_bytes(bytes(len(changed)))
    ingest(workspace)
    assert (copy.read_bytes(), bucket.watcher.take()[0]) == (changed, ["photos/red/0.png"])


def test_errors_are_retried_and_one_that_lasts_is_never_a_deleted_or_unreadable_image(bucket, tmp_path):
    workspace = prepare(tmp_path / "ws", bucket.photos, {})
    before = ingest(workspace)
    bucket.put("photos/red/new.png", new_image(tmp_path))
    bucket.delete("photos/blue/0.png")
    for spoilt, status, message in [
        ("continuation-token", 503, "Cannot list s3://"),
        ("continuation-token", 403, "No access to s3://"),
        ("new.png", 404, r"Could not download s3://\w+/photos/red/new.png"),
    ]:
        bucket.watcher.spoil = lambda _, path, spoilt=spoilt, status=status: spoilt in path and status
        with pytest.raises(Failure, match=message):
            ingest(workspace)
        assert {str(file.relative_to(workspace.images)) for file in workspace.images.glob("*/*")} == before.keys()

    once = {"continuation-token": 503, "new.png": 503}
    bucket.watcher.spoil = lambda _, path: next((once.pop(part) for part in list(once) if part in path), None)
    assert ingest(workspace).keys() ^ before.keys() == {"red/new.png", "blue/0.png"}
    assert not once


def test_table_that_fails_to_download_is_not_passed_over(bucket):
    bucket.put("photos/info.csv", b"image,split\nred/0.png,test\n")
    bucket.watcher.spoil = lambda _, path: path.endswith(".csv") and 403
    with pytest.raises(Failure, match=r"^Could not download s3://\w+/photos/info.csv"):
        audit.check(bucket.photos, None, {})


def test_wait_for_quiet_sees_what_arrives_and_downloads_nothing(bucket, tmp_path, monkeypatch):
    workspace, pauses = prepare(tmp_path / "ws", bucket.photos, {}), []
    bucket.watcher.take()

    def pause(_):
        pauses.append(len(pauses) < 2 and bucket.put("photos/red/0.png", bytes([len(pauses)])))

    monkeypatch.setattr(arrivals, "sleep", pause)
    arrivals.wait_until_quiet(workspace, params_file.load(workspace.params), print)
    assert (len(pauses), bucket.watcher.take()[0]) == (3, [])


def test_manifest_names_images_of_its_own_bucket_and_no_others(bucket, tmp_path):
    names = [f"{label}/{number}.png" for label in ("red", "blue") for number in range(3)]
    paths = [f"{bucket.photos if number % 2 else '../photos'}/{name}" for number, name in enumerate(names)]
    outside = [str(local := bucket.local / "green/0.png"), "../" * 30 + str(local), "s3://other/photos/green/1.png"]
    rows = [f"{path},{path.split('/')[-2]}" for path in [*paths, *outside, "https://me:hush@host/green/a.png?sig=hush"]]
    bucket.put("lists/labels.csv", "\n".join(["path,label", *rows]).encode())
    workspace = prepare(tmp_path / "ws", f"{bucket.top}/lists/labels.csv", {})
    assert ingest(workspace).keys() == {f"../photos/{name}" for name in names}
    assert [file.path for file in Index.read(workspace.index).skipped] == [*outside, "https://host/green/a.png"]
    assert bucket.watcher.take()[0] == ["lists/labels.csv", *sorted(f"photos/{name}" for name in names)]


def test_manifest_on_disk_may_take_its_images_from_a_bucket(bucket, tmp_path):
    rows = [f"{bucket.photos}/red/0.png,a", "red/1.png,a", "blue/0.png,b", f"{bucket.local}/green/0.png,b"]
    (table := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    with audit.examples(table, None, {"data.images": bucket.photos}) as found:
        names = {entry.name for entry in found.index.files}
        assert names == {"blue/0.png", "red/0.png", "red/1.png", f"{bucket.local}/green/0.png"}
        assert f"{bucket.photos}/blue/1.png" in [file.path for file in found.index.unlabelled]


def test_archive_is_downloaded_once_for_each_version(bucket, tmp_path):
    def pack():
        shutil.make_archive(tmp_path / "photos", "zip", bucket.local)
        bucket.put("photos.zip", (tmp_path / "photos.zip").read_bytes())

    pack()
    workspace = prepare(tmp_path / "ws", f"{bucket.top}/photos.zip", {})
    assert (len(ingest(workspace)), len(ingest(workspace)), bucket.watcher.take()[0]) == (12, 12, ["photos.zip"])
    (bucket.local / "red/0.png").unlink()
    pack()
    assert (len(ingest(workspace)), bucket.watcher.take()[0]) == (11, ["photos.zip"])


def test_odd_keys_stay_in_their_place(bucket, tmp_path):
    for key in ["../" * 7 + "x.png", "red/../../y.png", "red/./z.png", f"red/{'n' * 300}.png", "red/a b+é%20?#.png"]:
        bucket.put(f"photos/{key}", new_image(tmp_path))
    for marker in ("photos/", "photos/red/", "photos/blue"):
        bucket.put(marker, b"")
    workspace = prepare(tmp_path / "ws", bucket.photos, {})
    assert len(found := ingest(workspace)) == 13
    assert "red/a b+é%20?#.png" in found
    assert ["too long" in file.reason for file in Index.read(workspace.index).skipped] == [True]
    assert list(tmp_path.rglob("[xyz].png")) == []


@pytest.mark.parametrize("key", ["../x", "a/../../../x", "/x", "a//x", "%", "%../x", "a/.", "..\n"])
def test_address_is_read_back_from_a_path_that_stays_in_its_bucket(tmp_path, key):
    path = addresses.locate(f"s3://b/{key}", downloads := tmp_path / addresses.FOLDER)
    assert addresses.behind(path) == f"s3://b/{key}"
    assert path.resolve().is_relative_to(downloads / "s3/b")


def test_what_keeps_a_bucket_from_being_read_is_named_and_no_workspace_is_made(bucket, tmp_path, monkeypatch):
    def refusal(address, kind=InputError):
        with pytest.raises(kind) as raised:
            prepare(tmp_path / "ws", address, {})
        assert not (tmp_path / "ws").exists()
        return str(raised.value)

    assert "The specified bucket does not exist" in refusal("s3://no-such-bucket/photos")
    assert refusal(f"{bucket.top}/phot") == f"There is nothing at {bucket.top}/phot. Check the address."
    assert "fsspec does not know" in refusal("s4://bucket/photos")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{ports.LOOPBACK}:{ports.free()}")
    assert "Check the network and AWS_ENDPOINT_URL" in refusal(bucket.photos, Failure)
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    assert "Check the credentials" in refusal(bucket.photos)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3")
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "as sightmill[s3]" in refusal(bucket.photos)


@pytest.mark.parametrize(
    "address", ["s3://key:hush/hush@bucket/photos", "https://hush@host/a.zip", "https://host/a.zip?Signature=hush"]
)
def test_address_with_a_secret_is_refused_and_not_repeated(tmp_path, address):
    for data, settings in [(address, {}), (None, {"data.path": address}), (None, {"data.images": address})]:
        with pytest.raises(InputError, match="has a password") as raised:
            prepare(tmp_path / "ws", data, settings)
        assert "hush" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


def test_snapshot_does_not_stand_in_for_a_bucket_that_cannot_be_read(bucket, tmp_path):
    ingest(workspace := prepare(tmp_path / "ws", bucket.photos, {}))
    shutil.rmtree(workspace.caches)
    bucket.watcher.spoil = lambda *_: 403
    for attempt in (lambda: prepare(workspace.root, None, {}), lambda: ingest(workspace)):
        with pytest.raises(InputError, match=f"No access to {bucket.photos}"):
            attempt()


def test_daily_job_downloads_only_new_photos_and_keeps_none(bucket, registered, tmp_path):
    def job(address=bucket.photos):
        with addresses.scratch() as folder:
            paths = [addresses.locate(address, folder)]
            rows = list(daily.Job(paths, registered, tmp_path / "sheet.csv", tmp_path / "sorted").answers(Asked()))
            assert list(folder.rglob("*.png")) == []
        return {row["path"].removeprefix(f"{bucket.photos}/"): row["label"] for row in rows}

    assert job() == {f"{name}/{number}.png": name for name in COLOURS for number in range(4)}
    assert (tmp_path / "sorted/red/1.png").read_bytes() == (bucket.local / "red/1.png").read_bytes()
    assert f"\n{bucket.photos}/red/1.png,red," in (tmp_path / "sheet.csv").read_text()
    bucket.watcher.take()
    bucket.put("photos/red/0.png", write_image(tmp_path / "other.png", COLOURS["blue"]).read_bytes())
    assert (job(), job(), bucket.watcher.take()[0]) == ({"red/0.png": "blue"}, {}, ["photos/red/0.png"])
    bucket.put("sunday/", b"")
    assert job(f"{bucket.top}/sunday") == {}


def test_labels_go_to_the_buckets_images_and_not_to_their_namesakes_in_the_source(bucket, workspace, tmp_path):
    bucket.put("photos/red/0.png", content := new_image(tmp_path))
    digest, file = hashlib.sha256(content).hexdigest(), workspace.resolve(address := f"{bucket.photos}/red/0.png")
    # As after the cache is deleted: it was picked, and is not here.
    source.journal_of(workspace).add_picks(0, [Pick(file.as_uri(), digest, "typical", [])])
    assert Desk(workspace, []).content(digest) == content

    (table := tmp_path / "said.csv").write_text(f"path,label\n{address},blue\n")
    labelling.import_labels(workspace, table)
    assert [(d.digest, d.name) for d in source.journal_of(workspace).read()] == [(digest, address)]


def test_model_takes_a_folder_an_object_and_a_frame(bucket, registered):
    found = models.locate(registered, "champion")
    model, red = Model(found.folder, found.version), f"{bucket.photos}/red/0.png"
    answers = [(answer.path, answer.label) for answer in model.predict([f"{bucket.photos}/blue", red, red])]
    assert answers == [*((f"{bucket.photos}/blue/{n}.png", "blue") for n in range(4)), (red, "red"), (red, "red")]
    frame = pd.DataFrame({"path": [red, "green/0.png", "red/0.png", f"{bucket.photos}/gone.png"]})
    answers = model.predict(frame, bucket.photos, errors="keep")
    assert [answer.label for answer in answers] == ["red", "green", "red", ""]
    assert answers[-1].path == f"{bucket.photos}/gone.png"
