"""The commands that only read need no more than that."""

import base64
import subprocess

import pytest
from support import BIN, background, read_until, request

from sightmill.core import ports, storage
from sightmill.workspace.versions.models import open_store

# A mount that only this command sees. Permissions would not do, since they do not stop root.
MOUNTED = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && cd "$0" && exec "$@"']
# One process for all three, since most of the time of each goes on imports.
COMMANDS = """
import sys
from sightmill.cli import app
for arguments in (["models"], ["predict", sys.argv[1]], ["serve", "--port", sys.argv[2]]):
    app(arguments, standalone_mode=False)
"""


def test_models_predict_and_serve_work_on_a_read_only_workspace_that_has_moved(two_versions, tmp_path):
    if subprocess.run([*MOUNTED, tmp_path, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a read-only mount")
    workspace, port = two_versions(), ports.free()
    # As a run that was killed leaves it.
    storage.write_bytes(workspace.store / "unfinished" / storage.digest(None) / "run", b".")
    # Its database now names this place, which is then left empty.
    open_store(workspace)
    moved = workspace.root.rename(tmp_path / "moved")
    image = next(moved.glob("snapshot/images/test/blue/*"))
    with background(*MOUNTED, moved, BIN / "python", "-c", COMMANDS, image, port, cwd=tmp_path) as process:
        said = read_until(process, "Ctrl-C stops")
        body = {"inputs": [base64.b64encode(image.read_bytes()).decode()]}
        assert request(f"http://127.0.0.1:{port}/invocations", body)[1]["predictions"][0]["label"] == "blue"
    assert "1 champion" in said
    assert "\nblue " in said
