octavo_tests(report octavo_report)
