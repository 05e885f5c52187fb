"""Models out of the service and into another: ONNX, and the `fitserve` bundle."""
