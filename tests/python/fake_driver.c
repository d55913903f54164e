// Stands in for libcuda.so.1. Its memory is the host's, kernels do nothing, and it prints the calls that
// decide the order of work. fake_libraries.py adds the functions that only succeed.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int say(const char* call, long stream) {
  printf("%s %ld\n", call, stream);
  return fflush(stdout);
}

static long setting(const char* variable, long usual) {
  return getenv(variable) ? atol(getenv(variable)) : usual;
}

static _Atomic size_t used;

int cuInit(void) { return setting("FAKE_DRIVER_STATUS", 0); }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDriverGetVersion(int* version) { return *version = setting("FAKE_DRIVER_VERSION", 13000), 0; }
// An H100's.
int cuDeviceGetAttribute(int* value, int which) {
  const int values[98] = {[16] = 132, [38] = 50 << 20, [75] = 9, [81] = 228 << 10, [97] = 227 << 10};
  return *value = values[which], 0;
}
int cuMemGetInfo_v2(size_t* spare, size_t* total) {
  *total = setting("FAKE_GPU_MEBIBYTES", 1024) << 20;
  return *spare = used < *total ? *total - used : 0, 0;
}
int cuMemAlloc_v2(void** memory, size_t bytes) {
  size_t spare, total;
  cuMemGetInfo_v2(&spare, &total);
  if (bytes > spare || posix_memalign(memory, 256, bytes)) return 2;
  return used += malloc_usable_size(*memory), 0;
}
int cuMemFree_v2(void* memory) { return used -= malloc_usable_size(memory), free(memory), 0; }
int cuEventElapsedTime(float* milliseconds) { return *milliseconds = 1, 0; }
int cuMemHostAlloc(void** memory, size_t bytes) { return posix_memalign(memory, 256, bytes); }
int cuStreamCreate(long* stream) { return *stream = 9, 0; }
int cuGraphInstantiateWithFlags(long* graph) { return *graph = 1, say("instantiate", 0); }
int cuGraphExecUpdate_v2(void) { return say("patch", 0); }
int cuGraphLaunch(long graph, long stream) { return say("launch", stream); }
int cuEventRecordWithFlags(long event, long stream) { return say("record", stream); }
int cuStreamWaitEvent(long stream) { return say("await", stream); }
int cuStreamSynchronize(long stream) { return say("finish", stream); }
int cuMemcpyAsync(void* to, void* from, size_t bytes, long stream) {
  memcpy(to, from, bytes);
  return say("copy", stream);
}
