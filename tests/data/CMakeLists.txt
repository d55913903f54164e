octavo_tests(data octavo_data)
