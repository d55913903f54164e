octavo_module(cli octavo_report)
