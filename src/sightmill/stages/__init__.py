"""One module for each stage of dvc.yaml, with `run(workspace, params)`, and what they share."""

STAGES = ("ingest", "convert", "preprocess", "train", "export", "evaluate", "register")
