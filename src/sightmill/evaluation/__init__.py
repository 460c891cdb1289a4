"""Metrics, calibration and the gate, in NumPy."""
