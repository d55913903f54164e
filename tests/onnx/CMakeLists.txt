octavo_tests(onnx octavo_onnx)
