import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
from running import classify, serving

from sightmill.inference.classifier import Classifier
from sightmill.monitoring import served
from sightmill.registry import champions
from sightmill.workspace.versions.models import open_store


def test_thousand_requests_across_a_promotion_and_a_rollback(two_versions):
    workspace = two_versions()
    store, files, expected = open_store(workspace), sorted(workspace.images.glob("test/*/t1*.png")), {}
    for number in (1, 2):
        model = Classifier(store.export_of(number))
        rows = [model.describe(row)["probabilities"] for row in model.answers(files)]
        expected[number] = dict(zip(files, rows, strict=True))
    assert expected[1][files[0]] != pytest.approx(expected[2][files[0]], abs=1e-4)

    answers, done = [], threading.Event()

    def client(url):
        for file in cycle(files):
            if done.is_set() and len(answers) >= 1000:
                return
            answers.append((file, classify(url, file)))
            done.wait(0.02)

    with serving(workspace) as url, ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client, url) for _ in range(8)]
        try:
            for number in (2, 1):
                champions.promote(store, str(number))
                assert any(classify(url, files[0])["version"] == number or done.wait(0.5) for _ in range(240))
        finally:
            done.set()
        for finished in clients:
            finished.result()
        assert any(len(served.read(workspace.served)) > len(answers) or time.sleep(0.1) for _ in range(600))
    assert len(answers) >= 1000
    assert {answer["version"] for _, answer in answers} == {1, 2}
    for file, answer in answers:
        assert answer["probabilities"] == pytest.approx(expected[answer["version"]][file], abs=1e-5)
