"""The typed, versioned files that stages hand to each other."""

from sightmill.artifacts.backup import BackedUp, Backup
from sightmill.artifacts.card import (
    EMBEDDED,
    EXPLAINING,
    FEATURES,
    HEAD_MODEL,
    SAVED_MODEL,
    Alarm,
    BackboneInfo,
    Card,
    Exported,
    ModelFormat,
    PixelStatistics,
)
from sightmill.artifacts.dataset import (
    KIND,
    SPLITS,
    Cells,
    Copies,
    Example,
    Examples,
    Findings,
    Index,
    Leak,
    Move,
    Reviewed,
    Skipped,
    as_given,
    distinct,
    in_snapshot,
)
from sightmill.artifacts.decisions import RANDOM, Decision, Pick, Picks, is_reserved
from sightmill.artifacts.history import CrossValidation, Epoch, History, StepMetrics
from sightmill.artifacts.labels import (
    ANOMALY,
    NO_CLASS,
    ByClass,
    Label,
    Task,
    by_class,
    classes_by_image,
    classes_in,
    count_classes,
    count_filed,
    filed_under,
    renamed,
    written,
)
from sightmill.artifacts.records import Summary
from sightmill.artifacts.results import (
    MISTAKES_PICTURED,
    Answer,
    ClassResult,
    Explanation,
    LabelResult,
    Results,
    SliceResult,
)
from sightmill.artifacts.served import Baseline, Said, Served
from sightmill.artifacts.training import (
    CHECKPOINT,
    EMBEDDINGS,
    VALIDATION,
    Analysis,
    BaseVersion,
    Origin,
    StartingWeights,
    SuspectLabel,
    Training,
)
from sightmill.artifacts.verdict import ClassChanges, Comparison, Drift, GradeErrors, Outcome, Ruling, Tally, Verdict
