"""Make a Beam pipeline from the user's options, unless its workers could not do the job."""

from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.transforms.environments import DockerEnvironment

from sightmill.core import InputError
from sightmill.core.errors import cause_of

_UNUSABLE = {
    "Dataflow": "whose workers cannot read or write the workspace's files",
    "Dask": "which cannot run tf.Transform's job",
}
# Each gives a container something other than Beam's stock image.
_IMAGE_OPTIONS = (
    *("environment_config", "environment_options", "sdk_container_image", "prebuild_sdk_container_engine"),
    *("extra_packages", "requirements_file", "setup_file"),
)


def pipeline(beam_options: Sequence[str]) -> beam.Pipeline:
    try:
        # Left to itself, Beam picks a runner that downloads a program. A later --runner overrides this one.
        options = PipelineOptions(["--runner=FnApiRunner", *beam_options])
        _require_usable(options.view_as(StandardOptions).runner)
        made = beam.Pipeline(options=options)
        _require_sightmill(made)
    except (ValueError, ImportError, AttributeError, SystemExit) as error:
        detail = "a value is not of the right kind" if isinstance(error, SystemExit) else cause_of(error)
        raise InputError(f"Beam refuses preprocess.beam_options ({detail}). Correct them.") from None
    return made


def _require_usable(runner: str) -> None:
    for name, reason in _UNUSABLE.items():
        if name.lower() in runner.lower():
            raise InputError(
                f"preprocess.beam_options names the {name} runner, {reason}. "
                "To use several cores, give --direct_running_mode=multi_processing instead."
            )


def _require_sightmill(made: beam.Pipeline) -> None:
    given = made.options.get_all_options(drop_default=True)
    if not isinstance(made.runner, PortableRunner) or any(map(given.get, _IMAGE_OPTIONS)):
        return
    if isinstance(made.runner.default_environment(made.options), DockerEnvironment):
        raise InputError(
            "With these preprocess.beam_options, Beam's workers would run in its stock Docker image, which has "
            "neither Sightmill nor the workspace. Add --environment_type=EXTERNAL and --environment_config=HOST:PORT "
            "for a worker pool that has both, or --environment_type=LOOPBACK if the cluster is on this machine."
        )
