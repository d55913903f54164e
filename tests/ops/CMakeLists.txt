octavo_tests(ops octavo_ops)
