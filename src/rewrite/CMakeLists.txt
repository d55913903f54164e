octavo_module(rewrite octavo_ops)
