octavo_module(plan octavo_rewrite)
