from threading import Semaphore

from sightmill.core import background


def test_job_goes_on_after_it_fails():
    def job():
        calls.release()
        raise ValueError

    calls = Semaphore(0)
    with background.repeating(job, 0.001):
        assert all(calls.acquire(timeout=60) for _ in range(3))
