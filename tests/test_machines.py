"""What a team's machine or repository may already have."""

import pytest
from support import git

from sightmill.core import ports
from sightmill.core.git import tag_files
from sightmill.core.workspace import TRACKED_FILES


def test_users_tag_with_the_models_name_does_not_block_a_versions(workspace):
    git("tag", "classifier", cwd=workspace.root)
    assert [tag_files(workspace.root, TRACKED_FILES, "classifier/v1", "Version 1") for _ in "12"] == [
        "classifier-v1"
    ] * 2


@pytest.mark.parametrize(
    ("given", "hosts"),
    [
        ({"no_proxy": "nas"}, None),
        ({"HTTPS_PROXY": "any"}, "127.0.0.1,localhost"),
        ({"http_proxy": "any", "NO_PROXY": "nas, localhost"}, "nas,localhost,127.0.0.1"),
        ({"http_proxy": "any", "no_proxy": "*"}, "*"),
    ],
)
def test_loopback_is_added_to_the_hosts_that_bypass_a_proxy(given, hosts):
    assert ports.proxy_bypass(given) == ({"no_proxy": hosts, "NO_PROXY": hosts} if hosts else {})
