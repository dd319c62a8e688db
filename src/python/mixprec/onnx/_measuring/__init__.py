"""audit and tune for ONNX models."""
