"""Analyse the training split on Beam, and write the transform graph."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from tfx_bsl.public import tfxio

from sightmill.artifacts import Analysis, PixelStatistics, Summary
from sightmill.artifacts.records import features, shards
from sightmill.core.errors import InputError, cause_of
from sightmill.preprocessing.transform import VOCABULARY, preprocess

_BATCH_PIXELS = 4_000_000
_UNUSABLE = {"dataflow": "cannot read or write the workspace's files", "dask": "cannot run tf.Transform's job"}


def analyse(records: Path, known: PixelStatistics | None, beam_options: Sequence[str], output: Path) -> Analysis:
    data = Summary.read(records)
    height, width = data.image["height"], data.image["width"]
    schema = tft.DatasetMetadata.from_feature_spec(features("image", "label")).schema
    source = tfxio.TFExampleBeamRecord("tfrecords_uncompressed", ["sightmill"], schema=schema)
    function = partial(preprocess, height=height, width=width, known=known, task=data.task)
    # Where the pixels' statistics are known, Beam need carry only the labels.
    source = source.Project(["label"]) if known else source
    batch_size = max(1, min(1000, _BATCH_PIXELS // (height * width)))
    output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, so that workers that can reach one can reach the other.
    with (
        tempfile.TemporaryDirectory(dir=output.parent) as temporary,
        pipeline_for(beam_options) as pipeline,
        tft_beam.Context(temp_dir=temporary),
    ):
        # TFXIO's own reader ends in a Flatten, at which the local runner holds every record in memory.
        examples = pipeline | beam.io.ReadFromTFRecord(str(records / "train-*.tfrecord"))
        batches = examples | source.BeamSource(batch_size=batch_size)
        transform = (batches, source.TensorAdapterConfig()) | tft_beam.AnalyzeDataset(function)
        _ = transform | tft_beam.WriteTransformFn(str(output))
    analysis = _read_back(records, output)
    analysis.write(output)
    return analysis


def pipeline_for(beam_options: Sequence[str]) -> beam.Pipeline:
    try:
        options = PipelineOptions(list(beam_options))
        # Read them all now, since Beam would find a bad value only when the job first reads it.
        runner = options.get_all_options()["runner"] or "DirectRunner"
        name = runner.lower().rpartition(".")[2].removesuffix("runner")
        if name in _UNUSABLE:
            raise ValueError(f"{runner} {_UNUSABLE[name]}")
        # DirectRunner, Beam's default, picks a runner that downloads a program.
        return beam.Pipeline("FnApiRunner" if name in ("direct", "switchingdirect") else None, options)
    except (ValueError, ImportError, AttributeError, SystemExit) as error:
        detail = "a value is not of the right kind" if isinstance(error, SystemExit) else cause_of(error)
        raise InputError(f"preprocess.beam_options cannot be used ({detail}). Correct them.") from None


def _read_back(records: Path, output: Path) -> Analysis:
    graph = tft.TFTransformOutput(str(output))
    first = next(iter(tf.data.TFRecordDataset(shards(records, "train")).batch(1)))
    transformed = graph.transform_raw_features(tf.io.parse_example(first, features("image", "label")))
    mean, deviation = (tuple(transformed[name].numpy()[0].tolist()) for name in ("pixel_mean", "pixel_deviation"))
    classes = [name.decode() for name in graph.vocabulary_by_name(VOCABULARY)]
    return Analysis(classes, PixelStatistics(mean, deviation))
