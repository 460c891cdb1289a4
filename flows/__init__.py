"""Prefect flows."""

from sightmill.core import processes

# A worker imports a flow without passing through the command line.
processes.set_defaults()
