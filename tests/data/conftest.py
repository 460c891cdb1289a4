import shutil

import pytest
from audits import listed


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path, tmp_path_factory):
    """Lists what the test has put in `tmp_path`, as it is or zipped inside a folder."""

    def listing(**data):
        if request.param == "folder":
            return listed(tmp_path, **data)
        archive = tmp_path_factory.mktemp("packed") / "data.zip"
        shutil.make_archive(archive.with_suffix(""), "zip", tmp_path.parent, tmp_path.name)
        return listed(archive, **data)

    return listing
