"""The networks, their weights and their ONNX graphs."""
