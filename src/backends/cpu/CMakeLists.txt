octavo_module(cpu octavo_plan)
