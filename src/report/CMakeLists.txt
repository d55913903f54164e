octavo_module(report octavo_engine)
