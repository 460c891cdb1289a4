# Every setting. Edit this file, or pass -S key=value to `sightmill run`. A change reruns only the
# stages that read it. A new workspace starts from the preset that suits its images.

data:
  # A folder of CLASS/* or {train,val,test}/CLASS/*, a manifest, a labelling tool's export, CIFAR or IDX
  # files, or an archive of one of these. Absolute or relative to this file. sample:digits is the built-in sample.
  path: sample:digits
  # A manifest's columns, by name, or by number if it has no header. auto finds them. For a column of ones and zeros
  # a class, label_column may list them: dent,scratch. null ignores all the source's splits, or looks for no groups.
  path_column: auto
  label_column: auto
  split_column: auto
  group_column: auto
  # Other columns, for each value of which the model is scored separately, such as [camera]. auto takes those that
  # have up to 20 values.
  slice_columns: auto
  # Folders, lists or cells that are splits under other names, such as {lernen: train, pruefen: test}.
  # none says that a name is no split.
  split_names: {}
  # Files and folders that are no part of the dataset, such as [old, '*_thumb.jpg'].
  ignore: []
  # The folder that a manifest's paths start from, relative to the manifest. null is its own folder.
  images: null
  # Images of one group (a patient, a video) share a split. This regular expression finds the group in
  # a file's name: '^(.+?)_' takes p17 from p17_left.jpg. With a / in it, it searches the whole path.
  group_pattern: null
  # For labels that are in the file names. This regular expression finds the label: '^(.+?)\.' takes cat
  # from cat.17.jpg. With a / in it, it searches the whole path.
  label_pattern: null
  # Labels whose images are left out, such as [Not sure].
  exclude_labels: []
  # Old names and their new ones, for the source's labels and for those given in review. Classes that get one name
  # are merged: {nick: dent, ding: dent}. Nothing stored is rewritten, so {} undoes it.
  rename_labels: {}
  # The labels as grades, lowest first, such as [low, medium, high]. The scores and the gate then go by how far each
  # answer is from its label. Changing it trains nothing. null: the labels have no order.
  label_order: null
  # Whether an image may have several labels. auto: where the source says so plainly, as one-hot columns
  # or dent;scratch in a cell do. true also joins repeated rows, and copies in several class folders.
  multi_label: auto
  # The images have no labels, whatever their folders, and get them in `sightmill review`, which sets this.
  unlabelled: false
  # Learn from this label's images alone, and answer anomaly for any image that differs from them. Other labels only
  # measure it. auto: when the training images have one label. null always trains a classifier.
  good_label: auto
  # The encoding of tables, and of names in a zip, that are not UTF-8: cp1252 for Excel's plain CSV in western
  # Europe and America, gbk for Chinese, shift_jis for Japanese.
  encoding: null
  # Stop if more than this share of the labelled files cannot be read. One or two bad files never stop
  # a run, unless this is 0.
  max_skipped: 0.2

split:
  # The share of each class to hold out for validation and for test, if the data has no such split.
  # An image keeps its split, so a change here affects only images that arrive later.
  val: 0.1
  test: 0.2

image:
  # The whole frame is resized to this, never cropped. dinov2_small needs multiples of 14.
  height: 16
  width: 16
  # How many bits 16-bit files use, such as 12 for a 12-bit sensor. A new workspace works it out from its images.
  bits: 16

preprocess:
  # Beam pipeline options for tf.Transform, such as --direct_running_mode=multi_processing.
  beam_options: [--runner=FnApiRunner]

model:
  # dinov2_small, efficientnet_b0, resnet50 or resnet18 (pretrained, for photos); resnet20 or cnn (from
  # scratch, for tiny images). `sightmill run --network NAME` changes it together with its preset.
  name: cnn
  # How much of the network to train: head (only the classifier), last_stage or all. The other layers
  # are frozen, and their outputs cached.
  trainable: all
  # The starting weights: auto (the published ones; random for resnet20 and cnn), none (random),
  # a .safetensors file, or version:N.
  weights: auto
  # auto (the network's usual pooling), or max, which keeps the strongest response anywhere in the frame.
  pooling: auto

train:
  epochs: 10
  # Images in each training step, in total over all GPUs or workers.
  batch_size: 32
  # The peak rate, reached after the warm-up.
  learning_rate: 0.004
  # adamw, or sgd (momentum 0.9, weight decay as an L2 penalty).
  optimizer: adamw
  # The learning rate after the warm-up: cosine, constant, or steps (divided by 10 halfway through
  # training, and again at three quarters).
  schedule: cosine
  # The share of the steps over which the rate rises from zero.
  warmup: 0.2
  weight_decay: 0.05
  label_smoothing: 0.1
  # The score used for the best epoch, the gate and the summary: accuracy, balanced_accuracy, or auto
  # (balanced where the largest class has over 5 times the training images of the smallest). With
  # several labels an image it is always mean_average_precision.
  metric: auto
  # Weigh each class equally in the loss: true, false, or auto (when the metric is balanced).
  class_weights: auto
  # Random crops in training.
  crop: false
  # Random left-right flips in training. Leave off where a mirror image differs, as for text or dials.
  flip: false
  # Learn from the validation images too. Without folds, training goes on for a quarter as long with half of them.
  refit: false
  # Cross-validate with this many folds, in place of the one validation split. It chooses the number of epochs, up to
  # epochs, and draws the learning curve. It needs trainable: head, refit: true, no patience, and one label an image.
  folds: 1
  # Stop after this many steps, even if epochs remain. null is no limit.
  max_steps: null
  # Early stopping: stop after this many epochs with no better validation result. null turns it off.
  patience: null
  seed: 0

race:
  # What the next `sightmill run` chooses by trying it on a sample of the training images: size (image.height and
  # image.width) and crop (train.crop). It writes the winners above, and empties this list. `--race` fills it again.
  choose: []

runtime:
  # A Dask scheduler's address, such as tls://host:8786. Its workers then decode the images, run the frozen layers
  # and predict. null keeps to this machine. Changing it trains nothing again.
  cluster: null
  # single, mirrored, multi_worker, or auto (mirrored if there are several GPUs).
  strategy: auto
  # How many GPUs or logical CPUs mirrored uses, or how many local workers multi_worker starts.
  # auto is one for each GPU, or 2 if there is no GPU.
  replicas: auto
  # auto (all that work), or a list of card numbers such as [0, 2]. [] keeps to the CPU.
  gpus: auto
  # The share of each card's memory to reserve. null takes memory as it is needed.
  gpu_memory_fraction: null
  # The device for strategy single, such as /gpu:1 or /cpu:0. null lets TensorFlow choose.
  device: null
  # What training computes in: float32, bfloat16, or auto (bfloat16 for dinov2_small, resnet50 and
  # resnet18, on a CPU that has instructions for it). The export and every test score are float32 either way.
  precision: auto
  # 0 lets TensorFlow choose.
  inter_op_threads: 0
  intra_op_threads: 0
  # Fall back to the CPU for operations that the device lacks.
  soft_placement: true
  # Write each operation's device to the train stage's log.
  log_placement: false
  # How often to save a checkpoint to resume from, besides at the end of each epoch.
  checkpoint_seconds: 120

export:
  # A class that must not be missed. The model answers it whenever its probability reaches a threshold,
  # chosen on the validation images to catch target_recall of that class. With null, the model always
  # answers the likeliest class.
  recall_class: null
  target_recall: 0.95
  # The share of wrong answers to allow among those that nobody checks, such as 0.01 for 1%. Every answer then says
  # whether it needs review. null marks none.
  max_error: null
  # With data.good_label: the share of good images that may be called anomalies. A lower one misses more defects.
  false_alarms: 0.05

gate:
  # The least score, on train.metric, that a champion may have. 0.9 is 90%.
  min_accuracy: 0
  # How far below the champion, or the best past champion, a new model may score. 0.01 is one point.
  margin: 0.01
  # How far any one class's recall, or slice's accuracy, may drop below the champion's. 0.1 is ten points. A larger
  # drop is allowed if it could be down to chance.
  max_class_fall: 0.1
  # The recall that a class must reach in the version that adds it.
  new_class_recall: 0.7
  # If true, a model that passes becomes the champion only when you run `sightmill promote N`.
  manual_approval: false

retrain:
  # A scheduled run waits until the images have not changed for this long.
  quiet_seconds: 60
  # A scheduled run fails if a whole class, or more than this share of the images, has gone since the
  # last finished run.
  max_removed: 0.2
  # If images have only been added, and at most 25% more, start from an earlier version and train for a
  # quarter of the epochs. false always trains in full, as dinov2_small's head does anyway.
  warm_start: true
  # The version to start from. null is the last one that was trained in full.
  base: null

monitor:
  # `serve` records each answer's time, version, label, confidence and familiarity, but not its image.
  # It reads this section when it starts.
  record: true
  # `sightmill monitor` compares this many of the latest answers with the test images.
  window: 1000
  # `serve` also keeps the images that are unfamiliar, or answered with less confidence than
  # unsure_below, for `pick` and `review`. The oldest are deleted to stay within max_megabytes.
  keep_images: false
  unsure_below: 0.8
  max_megabytes: 500

prune:
  # Keep the models of this many of the latest versions, and of as many of the latest champions.
  keep: 3

notify:
  # A Prefect notification block, such as slack-webhook/alerts, to tell of verdicts, drift and failures.
  block: null

registry:
  # The name of the MLflow experiment and of the registered model.
  name: classifier
