import pytest
from support import command, run_stages, set_params, verdict

from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.registry import champions, listing
from sightmill.workspace import dvc, dvc_internals
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.versions.prune import prune


def files(workspace):
    return {path for folder in (workspace.store / "artifacts", workspace.images) for path in folder.rglob("*")}


def test_old_models_go_but_not_the_champion_the_one_before_or_any_record(copied):
    store = open_store(copied)
    # Each makes another version from the same checkpoint.
    for recall in (0.7, 0.8, 0.9):
        set_params(copied, {"export.target_recall": recall, "prune.keep": 1})
        run_stages(copied, "export")
    champions.promote(store, "3")
    params, before, images = params_file.load(copied.params), files(copied), set(copied.images.rglob("*"))

    store.client.set_model_version_tag("classifier", "4", "base", "2")
    assert prune(copied, params, dry_run=True).removed == []
    store.client.delete_model_version_tag("classifier", "4", "base")

    planned = prune(copied, params, dry_run=True)
    assert files(copied) == before
    assert prune(copied, params) == planned
    assert planned.removed == [2]
    assert planned.kept == [1, 3, 4]
    assert planned.freed["models"] > 0
    assert images < files(copied) < before
    assert [(version.pruned, bool(version.accuracy)) for version in listing.versions(store)] == [
        (number == 2, True) for number in (1, 2, 3, 4)
    ]
    assert str(prune(copied, params)) == "nothing"

    with pytest.raises(InputError, match=r"removed by `prune`\. Those that remain are 1, 3, 4"):
        champions.promote(store, "2")
    champions.promote(store, "1")
    assert "blue " in command("sightmill", "predict", copied.images / "blue/0.png", cwd=copied.root).stdout

    # The pruned training can be made again.
    set_params(copied, {"export.target_recall": 0.7})
    run_stages(copied, "export")
    assert verdict(copied)["version"] == 5
    assert (store.export_of(5) / "card.json").is_file()


@pytest.mark.slow
def test_pinned_dvc_keeps_its_cache_where_prune_looks(workspace):
    command(
        "dvc",
        "stage",
        "add",
        "-n",
        "copy",
        "-d",
        "params.yaml",
        "-o",
        "copy",
        "cp params.yaml copy",
        cwd=workspace.root,
    )
    command("dvc", "repro", "copy", cwd=workspace.root)
    files, runs = dvc_internals.cache_folders(workspace.root)
    md5, [entry] = dvc.current(workspace.dvc_lock)["copy"], runs.glob("*/*/*")
    assert (files / md5[:2] / md5[2:]).read_bytes() == workspace.params.read_bytes()
    assert dvc.outputs(entry.read_bytes()) == {"copy": md5}


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [False, True])
def test_dvc_cache_outside_the_workspace_is_left_alone(workspace, tmp_path, is_shared):
    if is_shared:
        (workspace.root / ".dvc/config.local").write_text(f"[cache]\ndir = {tmp_path / 'shared'}\n")
    files, runs = dvc_internals.cache_folders(workspace.root)
    md5 = "ab" * 16
    storage.write_bytes(output := files / md5[:2] / md5[2:], b"another workspace's results")
    storage.write_bytes(
        runs / "cd/key/value", f"cmd: any\nouts:\n- path: outputs/results.json\n  md5: {md5}\n".encode()
    )
    prune(workspace, params_file.load(workspace.params))
    assert output.exists() == is_shared
