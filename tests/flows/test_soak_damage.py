"""Every kind of file in a trained workspace, emptied and cut short, against the real commands."""

import os
import re
import shutil

import pytest
from support import command, copy_workspace, make_workspace, read_json, verdict, write_classes

pytestmark = pytest.mark.soak


@pytest.fixture
def workspace(built_once, warm, tmp_path):
    def build(root):
        made = make_workspace(root, write_classes(root.with_name("undamaged-images")))
        command("sightmill", "run", cwd=made.root, env=warm)

    return copy_workspace(built_once("undamaged", build), tmp_path / "ws")


def one_of_each_kind(root):
    kinds = {}
    for path in sorted(path for path in root.rglob("*") if path.is_file() and path.stat().st_size):
        name = re.sub(r"[0-9a-f]{12,}|\b[0-9a-f]{2}\b|\d+|red|green|blue", "*", str(path.relative_to(root)))
        kinds.setdefault(name, path)
    # DVC and git check their own objects, with `dvc status` and `git fsck`.
    # Half of params.yaml is a shorter file that is just as valid.
    spared = (".dvc/cache", ".git/objects", ".git/hooks", "params.yaml")
    return [path for name, path in kinds.items() if not name.startswith(spared)]


@pytest.mark.parametrize("share", [0, 0.5])
def test_commands_work_or_name_the_file(workspace, warm, share):
    """All are damaged at once. Each file that a command names is restored, until the command works."""
    metrics, fingerprint, root = read_json(workspace.metrics), verdict(workspace)["fingerprint"], workspace.root
    probe = shutil.copy(workspace.images / "blue/0.png", root.parent)
    whole = {path: path.read_bytes() for path in one_of_each_kind(root)}
    assert len(whole) > 80
    for path, content in whole.items():
        os.truncate(path, int(share * len(content)))

    for arguments in (["predict", probe], ["models"], ["run"], ["prune"], ["promote", 1]):
        while (result := command("sightmill", *arguments, cwd=root, env=warm, check=False)).returncode:
            said = result.stderr.splitlines()[-1]
            print(arguments[0], said)
            places = {root / word.strip("'`,()").rstrip(".") for word in said.split() if "/" in word} - {root}
            named = [path for path in whole if places & {path, *path.parents} - set(root.parents)]
            assert result.returncode == 2, result.stderr
            assert named, result.stderr
            for path in named:
                path.write_bytes(whole.pop(path))
        assert arguments[0] != "predict" or "blue " in result.stdout
    assert read_json(workspace.metrics) == metrics
    assert verdict(workspace)["fingerprint"] == fingerprint
