"""A trained model, its preparation included, as an ONNX graph. Needs the `onnx` extra."""
