// The field numbers of onnx.proto that Octavo reads or writes.
#pragma once

#include <cstdint>

namespace octavo::schema {

// Every version of every operator up to this one has been checked.
constexpr int64_t kNewestOpset = 29;

// clang-format off
namespace model { enum : uint8_t { kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kGraph = 7, kOpsetImport = 8, kFunctions = 25 }; }
namespace function { enum : uint8_t { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpsetImport = 9, kDomain = 10, kDefaults = 11, kOverload = 13 }; }
namespace opset { enum : uint8_t { kDomain = 1, kVersion = 2 }; }
namespace graph { enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 }; }
namespace node { enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 }; }
namespace attribute { enum : uint8_t { kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8, kStrings = 9, kType = 20, kReference = 21, kSparseTensor = 22 }; }
namespace attribute_type { enum : uint8_t { kFloat = 1, kInt = 2, kString = 3, kTensor = 4, kGraph = 5, kFloats = 6, kInts = 7, kStrings = 8, kSparseTensor = 11 }; }
namespace sparse { enum : uint8_t { kValues = 1, kIndices = 2, kDims = 3 }; }
namespace value_info { enum : uint8_t { kName = 1, kType = 2 }; }
namespace type { enum : uint8_t { kTensorType = 1 }; }
namespace tensor_type { enum : uint8_t { kElementType = 1, kShape = 2 }; }
namespace shape { enum : uint8_t { kDim = 1 }; }
namespace dim { enum : uint8_t { kValue = 1, kParam = 2 }; }
namespace entry { enum : uint8_t { kKey = 1, kValue = 2 }; }
// clang-format on

namespace tensor {
enum : uint8_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUInt64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
constexpr int kExternalLocation = 1;
}  // namespace tensor

}  // namespace octavo::schema
