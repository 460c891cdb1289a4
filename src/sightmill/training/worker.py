"""One worker of a multi_worker training. `cluster` runs this module with the plan's file and TF_CONFIG."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from threading import Thread

import tensorflow as tf
from safetensors.numpy import load_file

from sightmill.artifacts import StepMetrics
from sightmill.core import Failure, progress, storage
from sightmill.training import cluster, devices, estimator, features, hooks, tf_config
from sightmill.training.plan import Plan


def work(plan: Plan) -> None:
    # Otherwise the strategy starts an eager server on the port that the Estimator needs.
    tf.compat.v1.disable_eager_execution()
    # The parent has hidden the cards that are not this worker's.
    runtime = plan.runtime.model_copy(update={"gpus": "auto", "device": None})
    placement, start = devices.place(runtime, len(devices.usable_gpus())), load_file(plan.workers_start)
    devices.claim(runtime, placement.gpus)
    plan = features.with_backbone(plan, start, placement)
    if count := features.fill(plan, tf_config.member()):
        progress.note(f"Worker {tf_config.rank()} ran the frozen layers on {count:,} images")
    built = estimator.build(plan, placement, features.with_head(plan, start))
    step_hooks: list[tf.estimator.SessionRunHook] = [hooks.Timing(plan, _report)]
    if tf_config.rank() == 0:
        step_hooks.append(hooks.EpochCopies(plan))
    estimator.train_and_evaluate(plan, built, step_hooks)


def _report(point: StepMetrics) -> None:
    # The chief speaks for all: the loss is already summed over the workers.
    if tf_config.rank() == 0:
        print(cluster.METRICS_PREFIX + json.dumps(asdict(point)), flush=True)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(storage.load(Path(sys.argv[1]), Plan))
    except Failure as error:
        progress.failure(error)
        os._exit(error.exit_code)
