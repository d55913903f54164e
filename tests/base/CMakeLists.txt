octavo_tests(base octavo_base)
