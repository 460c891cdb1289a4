import pytest
from support import run_stages, set_params

from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.tasks.outcome import as_text
from sightmill.workspace import overrides
from sightmill.workspace.setup import prepare, prepared
from sightmill.workspace.writer import writing


@pytest.mark.parametrize("given", [{"train.epochs": 7}, {"train": {"epochs": "7"}}])
def test_override_lasts_for_one_run(workspace, given):
    before = workspace.params.read_bytes()
    with pytest.raises(ZeroDivisionError), overrides.applied(workspace, given):
        assert params_file.load(workspace.params).train.epochs == 7
        raise ZeroDivisionError
    assert workspace.params.read_bytes() == before


def test_next_writer_takes_back_what_a_killed_run_left_but_not_the_users_edit(workspace):
    killed = overrides.applied(workspace, {"train.epochs": 7, "train.seed": 7})
    killed.__enter__()
    set_params(workspace, {"train.seed": 8})
    with writing(workspace):
        train = params_file.load(workspace.params).train
    assert train.epochs == 2
    assert train.seed == 8


def test_bad_override_changes_nothing(workspace):
    before = workspace.params.read_bytes()
    with pytest.raises(InputError, match=r"Did you mean train\.epochs"), overrides.applied(workspace, {"epochs": 7}):
        pass
    assert workspace.params.read_bytes() == before


def test_names_stay_text_in_a_summary():
    assert as_text("<b>[a](b)\n# *c*") == r"\<b\>\[a\]\(b\) \# \*c\*"


@pytest.mark.parametrize("is_new", [False, True])
def test_run_that_finds_bad_input_saves_no_setting_and_names_it(tmp_path, images, is_new):
    before = prepare(tmp_path / "plain", str(images), {}).params.read_bytes()
    folder, settings = tmp_path / ("new" if is_new else "plain"), {"data.group_pattern": r"\.(png)", "train.epochs": 1}
    with (
        pytest.raises(InputError, match=r"1 group: png.*data\.group_pattern"),
        prepared(folder, str(images), settings) as workspace,
    ):
        run_stages(workspace, last="convert")
    assert workspace.params.read_bytes() == before


def test_an_address_with_a_password_is_refused_before_it_is_written(workspace):
    given = {"data.path": "s3://key:pl4nted@bucket/photos"}
    with pytest.raises(InputError, match="has a password") as refusal, overrides.applied(workspace, given):
        pass
    assert "pl4nted" not in str(refusal.value) + workspace.params.read_text()
