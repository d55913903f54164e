octavo_module(runtime octavo_cpu octavo_cuda)
