import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from support import command, make_workspace

from sightmill.core import InputError, processes
from sightmill.workspace.writer import HELD_VARIABLE, writing


def enter(workspace):
    with writing(workspace):
        return True


@pytest.mark.parametrize("is_child", [False, True])
def test_two_threads_cannot_both_hold_a_workspace(workspace, monkeypatch, is_child):
    if is_child:
        monkeypatch.setenv(HELD_VARIABLE, str(workspace.root))
    with ThreadPoolExecutor(1) as pool:
        with writing(workspace), pytest.raises(InputError, match="Another run is using"):
            assert enter(workspace)
            # As asyncio and Prefect start their threads.
            pool.submit(copy_context().run, enter, workspace).result()
        assert pool.submit(enter, workspace).result()


def test_two_workspaces_can_be_held_at_once_and_the_environment_is_left_alone(workspace, images, tmp_path):
    other, before = make_workspace(tmp_path / "other", images), dict(os.environ)
    with writing(workspace), writing(other):
        assert enter(workspace)
        assert enter(other)
        assert dict(os.environ) == before
    assert HELD_VARIABLE not in processes.environment()


@pytest.mark.slow
def test_holder_lets_in_the_children_that_it_starts(workspace):
    with writing(workspace):
        child = command("sightmill", "stage", "ingest", cwd=workspace.root, env=processes.environment())
    assert "90 files" in child.stderr
