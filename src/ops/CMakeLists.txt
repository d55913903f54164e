octavo_module(ops octavo_graph)
