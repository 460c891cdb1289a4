"""One module for each stage of dvc.yaml, with `run(workspace, params)`, and their runner."""
