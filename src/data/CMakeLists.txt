octavo_module(data octavo_base)
