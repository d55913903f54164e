"""TensorRT's enumerations. Where releases number a member differently, scripts must use its name anyway."""

from enum import Enum, auto


class Numbered(Enum):
    """Converts to an integer, but is not one: clients would take a DataType for one of ONNX's numbers."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    def __index__(self) -> int:
        return int(self.value)

    def __rlshift__(self, bits: int) -> int:
        return bits << int(self)

    def is_in(self, mask: int) -> bool:
        return bool(mask & (1 << self))


class DataType(Numbered):
    FLOAT = auto()
    HALF = auto()
    INT8 = auto()
    INT32 = auto()
    BOOL = auto()
    UINT8 = auto()
    FP8 = auto()
    BF16 = auto()
    INT64 = auto()
    INT4 = auto()
    FP4 = auto()
    E8M0 = auto()

    @property
    def itemsize(self) -> float:
        """In bytes: an int, but for the 4-bit types."""
        return {"INT64": 8, "FLOAT": 4, "INT32": 4, "HALF": 2, "BF16": 2, "INT4": 0.5, "FP4": 0.5}.get(
            self.name, 1
        )


class Severity(Numbered):
    INTERNAL_ERROR = auto()
    ERROR = auto()
    WARNING = auto()
    INFO = auto()
    VERBOSE = auto()


class NetworkDefinitionCreationFlag(Numbered):
    EXPLICIT_BATCH = auto()
    STRONGLY_TYPED = auto()
    EXPLICIT_PRECISION = auto()


class BuilderFlag(Numbered):
    FP16 = auto()
    INT8 = auto()
    DEBUG = auto()
    GPU_FALLBACK = auto()
    REFIT = auto()
    DISABLE_TIMING_CACHE = auto()
    TF32 = auto()
    SPARSE_WEIGHTS = auto()
    PREFER_PRECISION_CONSTRAINTS = auto()
    OBEY_PRECISION_CONSTRAINTS = auto()
    DIRECT_IO = auto()
    REJECT_EMPTY_ALGORITHMS = auto()
    VERSION_COMPATIBLE = auto()
    EXCLUDE_LEAN_RUNTIME = auto()
    FP8 = auto()
    BF16 = auto()
    INT4 = auto()
    STRICT_TYPES = auto()
    STRIP_PLAN = auto()
    REFIT_IDENTICAL = auto()
    WEIGHT_STREAMING = auto()
    DISABLE_COMPILATION_CACHE = auto()


class QuantizationFlag(Numbered):
    CALIBRATE_BEFORE_FUSION = auto()


class CalibrationAlgoType(Numbered):
    LEGACY_CALIBRATION = auto()
    ENTROPY_CALIBRATION = auto()
    ENTROPY_CALIBRATION_2 = auto()
    MINMAX_CALIBRATION = auto()


class MemoryPoolType(Numbered):
    WORKSPACE = auto()
    DLA_MANAGED_SRAM = auto()
    DLA_LOCAL_DRAM = auto()
    DLA_GLOBAL_DRAM = auto()
    TACTIC_DRAM = auto()
    TACTIC_SHARED_MEMORY = auto()


class TacticSource(Numbered):
    CUBLAS = auto()
    CUBLAS_LT = auto()
    CUDNN = auto()
    EDGE_MASK_CONVOLUTIONS = auto()
    JIT_CONVOLUTIONS = auto()


class PreviewFeature(Numbered):
    PROFILE_SHARING_0806 = auto()
    FASTER_DYNAMIC_SHAPES_0805 = auto()
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = auto()


class HardwareCompatibilityLevel(Numbered):
    NONE = auto()
    AMPERE_PLUS = auto()
    SAME_COMPUTE_CAPABILITY = auto()


class DeviceType(Numbered):
    GPU = auto()
    DLA = auto()


class ProfilingVerbosity(Numbered):
    LAYER_NAMES_ONLY = auto()
    NONE = auto()
    DETAILED = auto()


class LayerInformationFormat(Numbered):
    ONELINE = auto()
    JSON = auto()


class TensorIOMode(Numbered):
    NONE = auto()
    INPUT = auto()
    OUTPUT = auto()


class TensorLocation(Numbered):
    DEVICE = auto()
    HOST = auto()


class TensorFormat(Numbered):
    LINEAR = auto()
    CHW2 = auto()
    HWC8 = auto()
    CHW4 = auto()
    CHW16 = auto()
    CHW32 = auto()
    DHWC8 = auto()
    CDHW32 = auto()
    HWC = auto()
    DLA_LINEAR = auto()
    DLA_HWC4 = auto()
    HWC16 = auto()
    DHWC = auto()


class OnnxParserFlag(Numbered):
    NATIVE_INSTANCENORM = auto()


class ErrorCode(Numbered):
    SUCCESS = auto()
    INTERNAL_ERROR = auto()
    MEM_ALLOC_FAILED = auto()
    MODEL_DESERIALIZE_FAILED = auto()
    INVALID_VALUE = auto()
    INVALID_GRAPH = auto()
    INVALID_NODE = auto()
    UNSUPPORTED_GRAPH = auto()
    UNSUPPORTED_NODE = auto()


class LayerType(Numbered):
    CONVOLUTION = auto()
    CAST = auto()
    ACTIVATION = auto()
    POOLING = auto()
    LRN = auto()
    SCALE = auto()
    SOFTMAX = auto()
    DECONVOLUTION = auto()
    CONCATENATION = auto()
    ELEMENTWISE = auto()
    PLUGIN = auto()
    UNARY = auto()
    PADDING = auto()
    SHUFFLE = auto()
    REDUCE = auto()
    TOPK = auto()
    GATHER = auto()
    MATRIX_MULTIPLY = auto()
    CONSTANT = auto()
    IDENTITY = auto()
    PLUGIN_V2 = auto()
    SLICE = auto()
    SHAPE = auto()
    PARAMETRIC_RELU = auto()
    RESIZE = auto()
    SELECT = auto()
    FILL = auto()
    QUANTIZE = auto()
    DEQUANTIZE = auto()
    CONDITION = auto()
    SCATTER = auto()
    EINSUM = auto()
    ASSERTION = auto()
    ONE_HOT = auto()
    NON_ZERO = auto()
    GRID_SAMPLE = auto()
    NMS = auto()
    NORMALIZATION = auto()
    CUMULATIVE = auto()
    FULLY_CONNECTED = auto()
