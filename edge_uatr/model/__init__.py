"""Model files, ONNX Runtime, and the `Classifier`."""
