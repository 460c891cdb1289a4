import sys

import pytest
from forks.sitecustomize import VARIABLE as FORKS
from support import background, command


def test_a_background_command_is_not_held_up_by_output_that_nobody_reads(tmp_path):
    with background(sys.executable, "-c", "print('x' * 500_000)", cwd=tmp_path) as process:
        assert process.wait(60) == 0


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["sightmill", "promote", "latest"], ["dvc", "status", "ingest"]])
def test_a_fork_prints_and_exits_as_a_new_process_does(workspace, arguments):
    forked, new = (command(*arguments, cwd=workspace.root, env=env, check=False) for env in ({}, {FORKS: ""}))
    assert forked.returncode == new.returncode
    assert forked.stdout == new.stdout
    assert forked.stderr == new.stderr
