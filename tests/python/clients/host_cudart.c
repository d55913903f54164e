// Stands in for libcudart where there is no GPU: memory is the host's, and all work is done at once.
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kOutOfMemory = 2, kAlignment = 256 };

int cudaMalloc(void** pointer, size_t bytes) {
  return posix_memalign(pointer, kAlignment, bytes) == 0 ? kSuccess : kOutOfMemory;
}

int cudaFree(void* pointer) {
  free(pointer);
  return kSuccess;
}

int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
  memcpy(to, from, bytes);
  return kSuccess;
}

int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind, void* stream) {
  return cudaMemcpy(to, from, bytes, kind);
}

int cudaStreamCreate(void** stream) {
  static char only_stream;
  *stream = &only_stream;
  return kSuccess;
}

int cudaStreamSynchronize(void* stream) { return kSuccess; }

int cudaStreamDestroy(void* stream) { return kSuccess; }
