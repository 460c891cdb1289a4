"""Models that leave the workspace: ONNX, and the folder that works without Sightmill."""
