"""A damaged cache is rebuilt. Any other damaged file is named."""

import io
import re
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from PIL import Image, PngImagePlugin
from support import run_stages, set_params, verdict

from sightmill.core import InputError, errors
from sightmill.inference.normalise import normalise
from sightmill.workspace.setup import prepare


def cut(path, share):
    path.write_bytes((whole := path.read_bytes())[: int(share * len(whole)) - bool(share)])
    return whole


@pytest.mark.parametrize("share", [0, 0.5])
def test_caches_and_copies_are_made_again_and_other_files_are_named(registered, share):
    workspace, before = registered, verdict(registered)
    records = {path: path.read_bytes() for path in workspace.records.iterdir()}
    for pattern in ("pixels/*/*/*.png", "pixels/*/*.npz", "predictions/*", "copies.json", "code.json"):
        cut(next(workspace.caches.glob(pattern)), share)
    cut(workspace.verdict, share)
    run_stages(workspace, last="convert")
    run_stages(workspace, "evaluate")
    assert verdict(workspace) == before | {"new": False}
    assert {path: path.read_bytes() for path in workspace.records.iterdir()} == records

    for path in (workspace.ledger, workspace.store / "mlflow.db", workspace.export / "card.json"):
        whole = cut(path, share)
        with pytest.raises(InputError, match=f"{path} is damaged.*backup"):
            run_stages(workspace, "register")
        path.write_bytes(whole)

    cut(workspace.ledger, share)
    shutil.copyfile(workspace.accepted_ledger, workspace.ledger)
    run_stages(workspace, last="convert")
    assert {path: path.read_bytes() for path in workspace.records.iterdir()} == records


def test_error_inside_a_graph_gives_its_cause():
    with pytest.raises(tf.errors.InvalidArgumentError) as failure:
        tf.function(tf.io.decode_png, autograph=False)(tf.constant(b"text"))
    assert "Unknown image file format" in str(errors.explain(failure.value))


def test_png_with_megabytes_of_metadata_is_not_damaged():
    notes, files = PngImagePlugin.PngInfo(), [io.BytesIO(), io.BytesIO()]
    notes.add_itxt("XML:com.adobe.xmp", "x" * (3 << 20), zip=True)
    for file, options in zip(files, ({}, {"pnginfo": notes, "icc_profile": bytes(2 << 20)}), strict=True):
        Image.new("RGB", (8, 8), "red").save(file, "PNG", **options)
    assert normalise(files[1].getvalue(), 4, 4) == normalise(files[0].getvalue(), 4, 4)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")], ids=["missing", "empty"])
def test_lost_params_are_not_filled_with_defaults_and_the_last_ones_are_offered(workspace, lose):
    set_params(workspace, {"train.seed": 7})
    whole = workspace.params.read_text()
    lose(workspace.params)
    with pytest.raises(InputError, match=rf"{workspace.params} .*copy (\S+) over it") as refusal:
        prepare(workspace.root, None, {})
    assert Path(re.search(r"copy (\S+) over", str(refusal.value))[1]).read_text() == whole
