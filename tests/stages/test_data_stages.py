import base64
import io
import os
import re
import shutil

import numpy as np
import pytest
import synthetic
from PIL import Image
from support import make_workspace, read_json, run_stages, write_classes, write_image

from sightmill.artifacts import Summary
from sightmill.core import InputError
from sightmill.inference.normalise import normalise


def convert(workspace):
    run_stages(workspace, last="convert")
    return {example["digest"]: example["split"] for example in read_json(workspace.examples)["examples"]}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_snapshot_mirrors_the_source_and_copies_only_what_changed(workspace, images):
    run_stages(workspace, last="ingest")
    untouched = (workspace.images / "red/1.png").stat().st_ctime_ns
    edited = images / "red/0.png"
    status = edited.stat()
    edited.write_bytes(edited.read_bytes()[::-1])
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    shutil.rmtree(images / "blue")
    write_image(images / "green/new.png", (0, 200, 0))
    run_stages(workspace, last="ingest")
    assert contents(workspace.images) == contents(images)
    assert not (workspace.images / "blue").exists()
    assert (workspace.images / "red/1.png").stat().st_ctime_ns == untouched


def test_files_that_cannot_be_copied_are_skipped_with_reasons(workspace, images):
    os.mkfifo(images / "red/pipe.png")
    (images / "red/gone.png").symlink_to("nowhere")
    with (images / "red/huge.png").open("wb") as file:
        file.truncate(3 << 30)
    run_stages(workspace, last="ingest")
    assert [file["reason"] for file in read_json(workspace.index)["skipped"]] == [
        "cannot be read: No such file or directory",
        "larger than the limit of 2 GiB",
        "not a regular file",
    ]


def test_images_keep_their_splits_through_renames_relabels_and_additions(workspace, images):
    before, fingerprint = convert(workspace), Summary.read(workspace.records).fingerprint
    for number, path in enumerate(sorted(images.glob("red/*"))):
        path.rename(path.with_name(f"renamed {-number}.png"))
    assert convert(workspace) == before
    assert Summary.read(workspace.records).fingerprint == fingerprint
    for path in images.glob("green/1*"):
        path.rename(images / "blue" / f"was green {path.name}")
    write_classes(images, 10, prefix="new")
    after = convert(workspace)
    assert len(after) == 120
    assert before.items() <= after.items()


def test_corrected_label_in_a_manifest_changes_the_records(tmp_path, images):
    rows = [f"{path.parent.name}/{path.stem},{path.parent.name}\n" for path in sorted(images.glob("*/*"))]
    manifest = tmp_path / "labels.csv"
    manifest.write_text("id,label\n" + "".join(rows))
    # The workspace is the manifest's folder, so the snapshot's copies must not be taken for the images.
    workspace = make_workspace(tmp_path, manifest)
    before, fingerprint = convert(workspace), Summary.read(workspace.records).fingerprint
    assert len(contents(workspace.images)) == 90
    manifest.write_text("id,label\n" + "".join(reversed(rows)))
    index = workspace.index.read_bytes()
    run_stages(workspace, last="ingest")
    assert workspace.index.read_bytes() == index
    examples = read_json(workspace.examples)["examples"]
    row = next(e["path"][7:-4] for e in examples if (e["label"], e["split"]) == ("red", "train"))
    manifest.write_text(manifest.read_text().replace(f"{row},red", f"{row},blue"))
    assert convert(workspace) == before
    assert Summary.read(workspace.records).fingerprint != fingerprint


def test_manifest_may_not_name_files_that_sightmill_overwrites(workspace, tmp_path):
    run_stages(workspace, last="ingest")
    manifest = tmp_path / "labels.csv"
    manifest.write_text("path,label\nws/snapshot/images/red/0.png,a\nws/snapshot/images/blue/0.png,b\n")
    with pytest.raises(InputError, match="Sightmill overwrites"):
        make_workspace(workspace.root, manifest)


def test_too_many_bad_files_stop_convert_and_are_all_listed(workspace, images):
    for number in range(30):
        (images / f"red/cut{number}.jpg").write_text(f"cut short {number}")
    with pytest.raises(InputError, match=r"30 of 120 labelled files .* raise data\.max_skipped"):
        convert(workspace)
    assert len(read_json(workspace.reports / "data.json")["skipped"]) == 30
    assert not workspace.ledger.exists()


def test_page_shows_the_records_pixels_and_keeps_names_as_text(workspace, images):
    path = write_image(images / "<script>alert(1)" / '"><b>.png', (200, 200, 0))
    convert(workspace)
    page = (workspace.reports / "data.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;alert(1)" in page
    addresses = re.findall(r'src="([^"]*)"', page)
    assert all(address.startswith("data:image/") for address in addresses)
    shown = Image.open(io.BytesIO(base64.b64decode(addresses[0].partition(",")[2])))
    assert np.array_equal(shown, Image.open(io.BytesIO(normalise(path, 16, 16))))


@pytest.mark.slow
def test_evaluation_counts_unknown_classes_and_scores_leaks_apart(tmp_path, empty_store):
    data = tmp_path / "data"
    write_classes(data / "train")
    write_classes(data / "test", 4, prefix="t")
    write_classes(data / "test", 3, colours={"grey": (99, 99, 99)})
    for number in range(5):
        shutil.copyfile(data / f"train/red/{number}.png", data / f"test/red/leak{number}.png")
    workspace = empty_store(make_workspace(tmp_path / "ws", data))
    synthetic.run(workspace)
    results = read_json(workspace.reports / "metrics.json")
    assert results["examples"] == 20
    assert results["examples_without_leaks"] == 15
    assert results["accuracy"] == 17 / 20
    assert results["accuracy_without_leaks"] == 12 / 15


@pytest.mark.slow
def test_bit_depth_travels_with_the_model(tmp_path, empty_store):
    from sightmill.inference.classifier import Classifier

    def frame(level, seed):
        encoded = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).normal(level, 200, (16, 16)).astype(np.uint16)).save(encoded, "PNG")
        return encoded.getvalue()

    for label, level in (("dim", 1100), ("lit", 3000)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(30):
            (tmp_path / "data" / label / f"{number}.png").write_bytes(frame(level, level + number))
    workspace = make_workspace(tmp_path / "ws", tmp_path / "data", {"image.bits": 12})
    run_stages(empty_store(workspace), last="export")
    classifier = Classifier(workspace.export)
    answers = classifier.answers([frame(1100, 0), frame(3000, 1)])
    assert [classifier.describe(answer)["label"] for answer in answers] == ["dim", "lit"]
