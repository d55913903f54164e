// Stands in for libcuda.so.1. Its memory is the host's, kernels do nothing, and it prints the calls that
// decide the order of work. test_package_streams.py adds the functions that only succeed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int say(const char* call, long stream) {
  printf("%s %ld\n", call, stream);
  return fflush(stdout);
}

int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
// An H100's.
int cuDeviceGetAttribute(int* value, int which) {
  const int values[98] = {[16] = 132, [38] = 50 << 20, [75] = 9, [81] = 228 << 10, [97] = 227 << 10};
  return *value = values[which], 0;
}
int cuMemAlloc_v2(void** memory, size_t bytes) { return posix_memalign(memory, 256, bytes); }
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
