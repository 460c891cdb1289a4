"""What /metrics tells Prometheus. It counts from the server's start."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from sightmill.artifacts import Said, filed_under

_CONFIDENCES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self, version: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("sightmill_model_version", "The version in service.", registry=registry).set_function(version)
        self._answers = Counter("sightmill_answers", "Images answered.", ["version", "label"], registry=registry)
        self._unfamiliar = Counter(
            "sightmill_unfamiliar", "Answers for images unlike the training images.", ["version"], registry=registry
        )
        self._confidence = Histogram(
            "sightmill_confidence", "Each answer's confidence.", ["version"], buckets=_CONFIDENCES, registry=registry
        )
        self._seconds = Histogram(
            "sightmill_request_seconds", "Time to answer a request.", ["status"], buckets=_SECONDS, registry=registry
        )

    def add_answer(self, version: int, said: Said) -> None:
        for name in filed_under(said.label):
            self._answers.labels(version, name).inc()
        self._unfamiliar.labels(version).inc(said.familiar is False)
        self._confidence.labels(version).observe(said.confidence)

    def add_request(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)
