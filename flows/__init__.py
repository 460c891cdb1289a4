"""Prefect flows."""

from sightmill.core import environment

# A worker imports a flow without passing through the command line.
environment.set_defaults()
