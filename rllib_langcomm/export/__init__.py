"""Exports agents to ONNX. `runtime` runs the files, and imports nothing from this package."""
