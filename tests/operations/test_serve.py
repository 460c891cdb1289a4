import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
import synthetic
from running import classify, encoded, serving
from support import request, set_params

from sightmill.inference.classifier import Classifier
from sightmill.registry import champions
from sightmill.stages.store import open_store
from sightmill.web.server import MOST_BYTES, MOST_IMAGES


def test_thousand_requests_across_a_promotion_and_a_rollback(registered):
    set_params(registered, {"gate.manual_approval": True})
    synthetic.run(registered, temperature=2)
    store, files, expected = open_store(registered), sorted(registered.images.glob("test/*/t1*.png")), {}
    for number in (1, 2):
        model = Classifier(store.export_of(number))
        rows = [model.describe(row)["probabilities"] for row in model.probabilities(files)]
        expected[number] = dict(zip(files, rows, strict=True))
    assert expected[1][files[0]] != pytest.approx(expected[2][files[0]], abs=1e-4)

    answers, done = [], threading.Event()

    def client(url):
        for file in cycle(files):
            if done.is_set() and len(answers) >= 1000:
                return
            answers.append((file, classify(url, file)))
            done.wait(0.02)

    with serving(registered) as url, ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client, url) for _ in range(8)]
        try:
            for number in (2, 1):
                champions.promote(store, str(number))
                assert any(classify(url, files[0])["version"] == number or done.wait(0.5) for _ in range(240))
        finally:
            done.set()
        for finished in clients:
            finished.result()
    assert len(answers) >= 1000
    assert {answer["version"] for _, answer in answers} == {1, 2}
    for file, answer in answers:
        assert answer["probabilities"] == pytest.approx(expected[answer["version"]][file], abs=1e-5)


def test_every_form_of_request_is_answered_and_every_bad_one_is_explained(copied):
    image = encoded(copied.images / "blue/0.png")
    good = [
        {"inputs": {"image": [image]}},
        {"inputs": {"image": image}},
        {"inputs": [image]},
        {"instances": [{"image": image}]},
        {"dataframe_records": [{"image": image, "name": "a.png"}]},
        {"dataframe_split": {"columns": ["image"], "data": [[image]]}},
    ]
    bad = [
        ({"inputs": {"image": [image, "dGV4dA=="], "name": ["a.png", "b.png"]}}, 400, "Image 1 (b.png) cannot be read"),
        ({"inputs": {"image": [image, "é"]}}, 400, "Image 1 is not base64"),
        ({"inputs": {"image": [image] * (MOST_IMAGES + 1)}}, 400, "1,000 images at most"),
        ({"dataframe_records": [{"picture": image}]}, 400, "image"),
        ({"inputs": [image], "params": {"top": 3}}, 400, "can hold only min_confidence"),
        ({"inputs": [image], "params": {"min_confidence": 90}}, 400, "a number from 0 to 1"),
        (b"{", 400, "JSON"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b" " * (MOST_BYTES + 1), 413, "Too Large"),
    ]
    with serving(copied) as url:
        for body in good:
            status, answer = request(url, body)
            assert (status, answer["predictions"][0]["label"]) == (200, "blue"), body.keys()
        assert request(url, f"image\n{image}\n".encode(), "Text/CSV")[0] == 200
        [plain] = request(url, good[0])[1]["predictions"]
        for step in (0, 1e-7):
            params = {"params": {"min_confidence": plain["confidence"] + step}}
            assert request(url, good[0] | params)[1]["predictions"] == [plain | {"review": bool(step)}]
        for body, expected, cause in bad:
            status, answer = request(url, body)
            assert (status, cause in str(answer), image in str(answer)) == (expected, True, False), str(answer)[:600]
        assert request(url, b"PAR1", "application/vnd.apache.parquet")[0] == 415
        assert request(url.replace("invocations", "ping"))[0] == 200
