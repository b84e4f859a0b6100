"""Policy files and ONNX exports."""
