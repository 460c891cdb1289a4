"""From the answers that `serve` records to what `monitor` says of them."""

import json
import threading
import time

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import COLOURS, command, set_params, write_image
from web import running

from sightmill.artifacts import Said, Served
from sightmill.core import InputError, progress
from sightmill.core.params.schema import MonitorParams
from sightmill.monitoring import drift, served, watch
from sightmill.monitoring.recording import Kept, Recorder
from sightmill.serving.champion import Champion
from sightmill.workspace.versions.models import open_store

YELLOW = (220, 220, 40)


def draw(generator, count, unfamiliar=0.04, sure=9, mix=(0.1,) * 10):
    labels, confidences = generator.choice(len(mix), count, p=mix), generator.beta(sure, 1, count)
    return list(
        map(Said, map(str, labels), confidences, [0.9] * count, (generator.random(count) > unfamiliar).tolist())
    )


@pytest.mark.parametrize("sizes", [(18, 1000), (600, 200), (600, 30)])
@pytest.mark.slow
def test_same_images_rarely_drift(sizes):
    generator = np.random.default_rng(0)
    assert sum(bool(drift.reasons(*(draw(generator, size) for size in sizes))) for _ in range(200)) < 10


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [({"unfamiliar": 0.23}, "unfamiliar", "unlike the training images"), ({"sure": 3}, "confidence", "less sure")],
)
def test_each_kind_of_change_is_named(change, kind, words):
    generator = np.random.default_rng(1)
    tested, recent = draw(generator, 600), draw(generator, 200, **change)
    assert list(found := drift.reasons(tested, recent)) == [kind]
    assert words in found[kind]
    assert drift.reasons(tested, recent[: drift.LEAST_ANSWERS - 1]) == {}


def test_another_mix_of_known_classes_is_told_apart_from_drift_even_if_a_hard_class_has_become_common():
    def with_hard_class(count, mix):
        hard = iter(draw(generator, count, 0.2, 3))
        return [next(hard)._replace(label="0") if s.label == "0" else s for s in draw(generator, count, mix=mix)]

    generator = np.random.default_rng(1)
    tested, recent = with_hard_class(1000, (0.1,) * 10), with_hard_class(1000, (0.7, *(0.3 / 9,) * 9))
    assert drift.reasons(tested, recent) == {}
    assert ": 0 went from " in drift.other_mix(tested, recent)
    assert drift.other_mix(tested, with_hard_class(1000, (0.1,) * 10)) is None


def test_small_change_is_no_drift_however_certain():
    generator = np.random.default_rng(2)
    assert drift.reasons(draw(generator, 20_000), draw(generator, 20_000, 0.06, 7, (0.13, 0.07, *(0.1,) * 8))) == {}


def test_record_is_bounded_and_names_its_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(served, "MOST_ANSWERS", 5)
    rows = [Served(number, 1, Said("'); --", 0.5, None, None if number % 2 else False)) for number in range(9)]
    for start in (0, 3, 6):
        served.add(path := tmp_path / "a b?/answers.db", rows[start : start + 3])
    assert served.read(path) == rows[4:]
    path.write_bytes(b"x" * 5000)
    with pytest.raises(InputError, match=r"answers\.db is damaged\. Delete it"):
        served.read(path)


def test_kept_images_stay_under_the_cap_and_the_newest_stay(tmp_path):
    files = [write_image(tmp_path / f"{number}.png", YELLOW).read_bytes() for number in range(30)]
    kept = Kept(folder := tmp_path / "kept", cap := 10 * len(files[0]))
    for file in files:
        kept.add(file)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= cap
    held = {path.read_bytes() for path in folder.glob("*.png")}
    assert len(held) >= 8
    assert files[-1] in held
    assert files[0] not in held


def test_requests_are_answered_while_recording_hangs_or_fails(two_versions, monkeypatch):
    def hang(*_):
        entered.set()
        released.wait(60)
        raise OSError(28, "No space left on device")

    workspace, entered, released = two_versions(), threading.Event(), threading.Event()
    model, image = Champion(open_store(workspace)).serving, next(workspace.images.rglob("*.png")).read_bytes()
    monkeypatch.setattr(served, "add", hang)
    monkeypatch.setattr(progress, "heading", (said := []).append)
    with (
        Recorder(workspace.served, workspace.kept, MonitorParams()).running() as recorder,
        running(lambda: model, recorder) as web,
    ):
        assert web.ask(image, "predict")[0] == 200
        assert entered.wait(60)
        assert web.ask(image, "predict")[0] == 200
        released.set()
    assert "".join(said).count("will miss these answers: The disk is full") == 1


def test_monitor_tells_when_the_images_in_service_change(copied, tmp_path):
    def serve(colours, **settings):
        recorder = Recorder(copied.served, copied.kept, MonitorParams(**settings))
        with recorder.running(), running(lambda: model, recorder) as web:
            for number, colour in enumerate(colours):
                assert web.ask(write_image(tmp_path / f"{number}.png", colour).read_bytes(), "predict")[0] == 200
            assert web.ask(b"text", "predict")[0] == 400
            families = text_string_to_metric_families(web.ask(path="metrics")[1])
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    model = Champion(open_store(copied)).serving
    serve([YELLOW], record=False)
    # As from a store that this one has replaced.
    served.add(copied.served, [Served(0, 1, Said("red", 1, 1, True)), Served(time.time(), 7, Said("red", 1, 1, True))])
    assert watch.compare(copied) is None

    counted = serve([*COLOURS.values()] * 12)
    assert counted["sightmill_answers_total", "red", "1"] == 12
    assert counted[("sightmill_model_version",)] == 1
    assert [counted["sightmill_request_seconds_count", status] for status in ("200", "400")] == [36, 1]
    steady = watch.compare(copied)
    assert len(steady.recent) == 36
    assert steady.headline == "No drift was found"
    assert not copied.kept.exists()

    assert serve([YELLOW] * 30, keep_images=True)["sightmill_unfamiliar_total", "1"] == 30
    assert len(list(copied.kept.glob("*.png"))) == 30
    set_params(copied, {"monitor.window": 30})
    result = command("sightmill", "monitor", "--json", cwd=copied.root)
    found = json.loads(result.stdout)
    assert found["answers"] == 30
    assert found["unfamiliar"] == 30
    assert found["drifted"] is True
    assert found["reasons"][0].startswith("100% of the images are unlike the training images")
    page = copied.monitor_report.read_text()
    assert found["reasons"][0] in page
    assert page.count('src="data:image/png') == 3
    assert "monitor.html" in result.stderr
