octavo_module(onnx octavo_ops)
