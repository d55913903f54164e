octavo_tests(engine octavo_engine)
