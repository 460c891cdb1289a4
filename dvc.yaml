# The pipeline. `dvc repro` and `sightmill run` both follow this file.
vars:
  # .sightmill/bin links to Sightmill's environment, so that it need not be activated.
  - stage: env PATH="$PATH:$DVC_ROOT/.sightmill/bin" sightmill stage

stages:
  ingest:
    desc: Copy what changed in the source into the snapshot, and fingerprint code and weights.
    cmd: ${stage} ingest
    always_changed: true
    params:
      - data.path
      - data.path_column
      - data.label_column
      - data.split_column
      - data.group_column
      - data.slice_columns
      - data.split_names
      - data.ignore
      - data.images
      - data.group_pattern
      - data.label_pattern
      - data.exclude_labels
      - data.rename_labels
      - data.label_order
      - data.multi_label
      - data.unlabelled
      - data.good_label
      - data.encoding
    outs:
      - snapshot/images:
          persist: true
      - snapshot/index.json:
          persist: true
      - outputs/inputs:
          persist: true

  convert:
    desc: Audit and normalise the images, assign splits, and write TFRecords.
    cmd: ${stage} convert
    deps:
      - outputs/inputs/code/convert
      - outputs/inputs/base.json
      - snapshot/images
      - snapshot/index.json
    params:
      - data.max_skipped
      - split
      - image
    outs:
      - snapshot/ledger.csv:
          persist: true
      - outputs/records:
          cache: false
      - outputs/test_records:
          cache: false
      - outputs/base.json:
          persist: true
      - outputs/examples.json
      - reports/data.json
      - reports/data.html:
          cache: false

  preprocess:
    desc: Analyse the training split with tf.Transform.
    cmd: ${stage} preprocess
    deps:
      - outputs/inputs/code/preprocess
      - outputs/inputs/weights.json
      - outputs/records
    params:
      - preprocess
    outs:
      - outputs/transform

  train:
    desc: Train the Estimator, and keep the epoch that is best on validation.
    cmd: ${stage} train
    deps:
      - outputs/inputs/code/train
      - outputs/inputs/weights.json
      - outputs/base.json
      - outputs/records
      - outputs/transform
    params:
      - model
      - train
      - runtime.strategy
      - runtime.replicas
      - runtime.gpus
      - runtime.gpu_memory_fraction
      - runtime.device
      - runtime.precision
      - runtime.inter_op_threads
      - runtime.intra_op_threads
      - runtime.soft_placement
      - runtime.log_placement
      - runtime.checkpoint_seconds
      - retrain.warm_start
      - retrain.base
    outs:
      - outputs/training
      - reports/history.csv
    metrics:
      - reports/validation.json

  export:
    desc: Export the best checkpoint with the transform graph inside.
    cmd: ${stage} export
    deps:
      - outputs/inputs/code/export
      - outputs/records
      - outputs/transform
      - outputs/training
    params:
      - model
      - export
    outs:
      - outputs/export

  evaluate:
    desc: Score every test image with the export, as serving would.
    cmd: ${stage} evaluate
    deps:
      - outputs/inputs/code/evaluate
      - outputs/examples.json
      - outputs/export
      - outputs/training
      - snapshot/images
    outs:
      - outputs/results.json
      - reports/plots
      - reports/suspects.csv
      - reports/suspects.html
      - reports/predictions.csv
      - reports/slices.csv
      - reports/classes.csv
    metrics:
      - reports/metrics.json

  register:
    desc: Log the run to MLflow, register a version, and apply the gate.
    cmd: ${stage} register
    always_changed: true
    deps:
      - outputs/examples.json
      - outputs/training
      - outputs/export
      - outputs/results.json
    params:
      - gate
      - registry
    # Not cached: a version is tagged during this stage, when dvc.lock still has the last version's.
    # Both are written again from the store.
    outs:
      - reports/verdict.json:
          cache: false
          persist: true
      - reports/report.html:
          cache: false
          persist: true

plots:
  - Validation accuracy:
      x: epoch
      y:
        reports/history.csv: val_accuracy
  - Loss:
      x: epoch
      y:
        reports/history.csv: [train_loss, val_loss]
      y_label: loss
  - Confusion:
      template: confusion
      x: predicted
      y:
        reports/predictions.csv: label
