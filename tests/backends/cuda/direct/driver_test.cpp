// Octavo's own declarations of the driver API, against NVIDIA's.
#include "backends/cuda/driver.h"

#include <gtest/gtest.h>

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000

#undef cuEventElapsedTime
// The header of CUDA 13 declares only a later version of this function, with the same parameters.
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);

namespace octavo::cuda {
namespace {

// For each parameter its size, and that of what it points to where that is a number or a pointer.
template <class... Parameters>
std::string layout_of() {
  const auto describe = []<class T>(std::type_identity<T>) {
    using Target = std::remove_pointer_t<T>;
    // NOLINTBEGIN(bugprone-sizeof-expression): the sizes of pointers are meant.
    std::string text = std::to_string(sizeof(T));
    if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target>)
      text += ">" + std::to_string(sizeof(Target));
    // NOLINTEND(bugprone-sizeof-expression)
    return text + " ";
  };
  return (describe(std::type_identity<Parameters>()) + ...);
}

template <class... Parameters>
std::string layout_of(std::type_identity<CUresult(Parameters...)> /*function*/) {
  return layout_of<Parameters...>();
}

TEST(GpuDriver, FunctionsAreDeclaredAsInCudaH) {
#define OCTAVO_COMPARE(name, symbol, ...) \
  EXPECT_EQ((layout_of<__VA_ARGS__>()), layout_of(std::type_identity<decltype(::symbol)>())) << #symbol;
  OCTAVO_DRIVER_FUNCTIONS(OCTAVO_COMPARE)
#undef OCTAVO_COMPARE
}

TEST(GpuDriver, StructsAndConstantsAreAsInCudaH) {
  const auto same = [](auto ours, auto theirs) {
    return static_cast<int64_t>(ours) == static_cast<int64_t>(theirs);
  };
  const bool checks[] = {
      same(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute)),
      same(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value)),
      same(sizeof(LaunchConfig), sizeof(CUlaunchConfig)),
      same(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes)),
      same(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream)),
      same(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs)),
      same(sizeof(GraphUpdateResult), sizeof(CUgraphExecUpdateResultInfo)),
      same(LaunchAttribute::kClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION),
      same(LaunchAttribute::kProgrammaticSerialization,
           CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION),
      same(DeviceAttribute::kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      same(DeviceAttribute::kKilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
      same(DeviceAttribute::kMemoryKilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
      same(DeviceAttribute::kMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
      same(DeviceAttribute::kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      same(DeviceAttribute::kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
      same(DeviceAttribute::kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      same(DeviceAttribute::kSharedBytesPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      same(DeviceAttribute::kSharedBytesPerMultiprocessor,
           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      same(FunctionAttribute::kStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
      same(FunctionAttribute::kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
      same(FunctionAttribute::kSharedCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
      same(MapType::kUInt8, CU_TENSOR_MAP_DATA_TYPE_UINT8),
      same(MapType::kUInt16, CU_TENSOR_MAP_DATA_TYPE_UINT16),
      same(MapType::kUInt32, CU_TENSOR_MAP_DATA_TYPE_UINT32),
      same(MapType::kFloat16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16),
      same(MapType::kFloat32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32),
      same(MapInterleave::kNone, CU_TENSOR_MAP_INTERLEAVE_NONE),
      same(MapSwizzle::k32, CU_TENSOR_MAP_SWIZZLE_32B),
      same(MapSwizzle::k128, CU_TENSOR_MAP_SWIZZLE_128B),
      same(MapPromotion::k128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B),
      same(MapFill::kZero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      same(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY),
      same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING),
      same(kEventRecordExternal, CU_EVENT_RECORD_EXTERNAL),
      same(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED),
  };
  for (size_t i = 0; i < std::size(checks); ++i) EXPECT_TRUE(checks[i]) << "check " << i;
}

}  // namespace
}  // namespace octavo::cuda

#else

TEST(GpuDriver, IsDeclaredAsInCudaH) { GTEST_SKIP() << "there is no cuda.h of CUDA 12 or later"; }

#endif
