"""What every package may use: params, workspace paths, errors, progress, locks and atomic writes."""

from sightmill.core.errors import Failure, InputError
