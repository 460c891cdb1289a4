"""It is read before tests/conftest.py imports the libraries, which is when they read their variables."""

from sightmill.core import processes

processes.set_defaults()
