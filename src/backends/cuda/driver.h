// The part of the CUDA driver API that Octavo uses, declared here so that building needs no toolkit.
// A test compares these declarations with cuda.h wherever that exists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace octavo::cuda {

// Device addresses are void*, which has the representation of CUdeviceptr.
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;

enum class DeviceAttribute {
  kKilohertz = 13,
  kMultiprocessors = 16,
  kMemoryKilohertz = 36,
  kMemoryBusBits = 37,
  kL2Bytes = 38,
  kMajor = 75,
  kMinor = 76,
  kSharedBytesPerMultiprocessor = 81,
  kSharedBytesPerBlock = 97,
};
enum class FunctionAttribute { kStaticSharedBytes = 1, kMaxDynamicSharedBytes = 8, kSharedCarveout = 9 };

struct LaunchAttribute {
  enum Id { kClusterDimension = 4, kProgrammaticSerialization = 6 };
  Id id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  StreamHandle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct GraphUpdateResult {
  int result;
  void *node, *from_node;
};

// Of tensor maps, each of which is 128 bytes at a multiple of 64.
enum class MapType { kUInt8 = 0, kUInt16 = 1, kUInt32 = 2, kFloat16 = 6, kFloat32 = 7 };
enum class MapInterleave { kNone = 0 };
enum class MapSwizzle { kNone = 0, k32 = 1, k64 = 2, k128 = 3 };
enum class MapPromotion { kNone = 0, k64 = 1, k128 = 2, k256 = 3 };
enum class MapFill { kZero = 0 };

constexpr int kOutOfMemory = 2;
constexpr unsigned kStreamNonBlocking = 1, kEventRecordExternal = 1, kHostAllocMapped = 2;
constexpr int kCaptureRelaxed = 2;

// X(our name, the exported symbol, parameters...)
#define OCTAVO_DRIVER_FUNCTIONS(X)                                                                           \
  X(init, cuInit, unsigned)                                                                                  \
  X(version, cuDriverGetVersion, int*)                                                                       \
  X(error_string, cuGetErrorString, int, const char**)                                                       \
  X(device_count, cuDeviceGetCount, int*)                                                                    \
  X(get_device, cuDeviceGet, int*, int)                                                                      \
  X(device_name, cuDeviceGetName, char*, int, int)                                                           \
  X(device_attribute, cuDeviceGetAttribute, int*, DeviceAttribute, int)                                      \
  X(retain_context, cuDevicePrimaryCtxRetain, ContextHandle*, int)                                           \
  X(push_context, cuCtxPushCurrent_v2, ContextHandle)                                                        \
  X(pop_context, cuCtxPopCurrent_v2, ContextHandle*)                                                         \
  X(allocate, cuMemAlloc_v2, void**, size_t)                                                                 \
  X(free, cuMemFree_v2, void*)                                                                               \
  X(allocate_host, cuMemHostAlloc, void**, size_t, unsigned)                                                 \
  X(free_host, cuMemFreeHost, void*)                                                                         \
  X(upload, cuMemcpyHtoDAsync_v2, void*, const void*, size_t, StreamHandle)                                  \
  X(download, cuMemcpyDtoHAsync_v2, void*, const void*, size_t, StreamHandle)                                \
  X(copy, cuMemcpyAsync, void*, const void*, size_t, StreamHandle)                                           \
  X(load_module, cuModuleLoadData, ModuleHandle*, const void*)                                               \
  X(unload_module, cuModuleUnload, ModuleHandle)                                                             \
  X(get_function, cuModuleGetFunction, FunctionHandle*, ModuleHandle, const char*)                           \
  X(function_attribute, cuFuncGetAttribute, int*, FunctionAttribute, FunctionHandle)                         \
  X(set_function_attribute, cuFuncSetAttribute, FunctionHandle, FunctionAttribute, int)                      \
  X(launch, cuLaunchKernelEx, const LaunchConfig*, FunctionHandle, void**, void**)                           \
  X(create_stream, cuStreamCreate, StreamHandle*, unsigned)                                                  \
  X(destroy_stream, cuStreamDestroy_v2, StreamHandle)                                                        \
  X(wait_for_stream, cuStreamSynchronize, StreamHandle)                                                      \
  X(wait_for_event, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                                  \
  X(begin_capture, cuStreamBeginCapture_v2, StreamHandle, int)                                               \
  X(end_capture, cuStreamEndCapture, StreamHandle, GraphHandle*)                                             \
  X(destroy_graph, cuGraphDestroy, GraphHandle)                                                              \
  X(instantiate_graph, cuGraphInstantiateWithFlags, GraphExecHandle*, GraphHandle, unsigned long long)       \
  X(update_graph, cuGraphExecUpdate_v2, GraphExecHandle, GraphHandle, GraphUpdateResult*)                    \
  X(launch_graph, cuGraphLaunch, GraphExecHandle, StreamHandle)                                              \
  X(destroy_graph_exec, cuGraphExecDestroy, GraphExecHandle)                                                 \
  X(create_event, cuEventCreate, EventHandle*, unsigned)                                                     \
  X(destroy_event, cuEventDestroy_v2, EventHandle)                                                           \
  X(record_event, cuEventRecordWithFlags, EventHandle, StreamHandle, unsigned)                               \
  X(elapsed_time, cuEventElapsedTime, float*, EventHandle, EventHandle)                                      \
  /* map, type, rank, data, extents, pitches, box, element steps, ... */                                     \
  X(encode_tiled, cuTensorMapEncodeTiled, void*, MapType, uint32_t, void*, const uint64_t*, const uint64_t*, \
    const uint32_t*, const uint32_t*, MapInterleave, MapSwizzle, MapPromotion, MapFill)                      \
  /* map, type, rank, data, extents, pitches, lower and upper corner, channels, pixels, element steps, ...   \
   */                                                                                                        \
  X(encode_im2col, cuTensorMapEncodeIm2col, void*, MapType, uint32_t, void*, const uint64_t*,                \
    const uint64_t*, const int*, const int*, uint32_t, uint32_t, const uint32_t*, MapInterleave, MapSwizzle, \
    MapPromotion, MapFill)

[[noreturn]] void driver_failed(const char* symbol, int status);

template <class... Parameters>
struct DriverFunction {
  const char* symbol;
  int (*unchecked)(Parameters...) = nullptr;  // Returns a status, which is 0 for success.

  void operator()(Parameters... arguments) const {
    if (const int status = unchecked(arguments...)) driver_failed(symbol, status);
  }
};

struct Driver {
#define OCTAVO_DECLARE(name, symbol, ...) DriverFunction<__VA_ARGS__> name{#symbol};
  OCTAVO_DRIVER_FUNCTIONS(OCTAVO_DECLARE)
#undef OCTAVO_DECLARE
};

// Opens and starts the driver on first use. Empty if that worked.
const std::string& why_no_driver();
// Only if it did.
const Driver& driver();

}  // namespace octavo::cuda
