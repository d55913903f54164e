octavo_module(graph octavo_base)
