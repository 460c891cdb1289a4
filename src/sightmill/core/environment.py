"""The variables that Sightmill gives its libraries, unless the user has set them."""

import os

DEFAULTS = {
    "DO_NOT_TRACK": "true",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Half a minute for a server that is down. MLflow's own seven take four minutes for each request.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "4",
    # MLflow imports GitPython, which complains where there is no git program.
    "GIT_PYTHON_REFRESH": "quiet",
    # Off by default on some processors, where it trains up to 1.7 times faster.
    "TF_ENABLE_ONEDNN_OPTS": "1",
}


def set_defaults() -> None:
    """In Sightmill's own processes, and before the libraries are imported, since that is when they read them."""
    os.environ.update(DEFAULTS | os.environ)
