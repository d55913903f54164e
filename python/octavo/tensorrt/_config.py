"""What a script tells the builder: flags, limits and shape profiles."""

from ._base import Buffer, Interface, not_covered, require_type
from ._calibrators import IInt8Calibrator
from ._dims import Dims, ShapeLike, dims_of
from ._enums import (
    BuilderFlag,
    DeviceType,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    TacticSource,
)
from ._logger import ILogger
from ._timing_cache import ITimingCache

NO_LIMIT = (1 << 63) - 1


class IOptimizationProfile(Interface):
    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}

    def set_shape(self, input: str, min: ShapeLike, opt: ShapeLike, max: ShapeLike) -> None:
        low, best, high = (dims_of(input, shape) for shape in (min, opt, max))
        sizes = zip(low, best, high, strict=False)
        if not len(low) == len(best) == len(high) or not all(0 <= a <= b <= c for a, b, c in sizes):
            raise RuntimeError(
                f"the shapes of {input!r} must have one rank and 0 <= min <= opt <= max, "
                f"but are {low}, {best} and {high}"
            )
        self._shapes[input] = [low, best, high]

    def get_shape(self, input: str) -> list[Dims]:
        """The minimum, optimum and maximum, or nothing if they are not set."""
        return [Dims(shape) for shape in self._shapes.get(input, [])]

    def set_shape_input(self, input: str, min: ShapeLike, opt: ShapeLike, max: ShapeLike) -> None:
        not_covered(
            f"the shape tensor {input!r}",
            "give it no bounds and bind it on the device like any other input, or make it a constant",
        )


class IBuilderConfig(Interface):
    flags = 1 << BuilderFlag.TF32
    int8_calibrator: IInt8Calibrator | None = None
    default_device_type = DeviceType.GPU
    DLA_core = -1

    # These change nothing. Every engine has all the detail, opens on any device, and is tuned in one way.
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    builder_optimization_level = 3
    avg_timing_iterations = 1
    min_timing_iterations = 1
    max_aux_streams = -1
    profile_stream = 0
    quantization_flags = 0

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._limits: dict[MemoryPoolType, int] = {}
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None
        self._tactic_sources = (1 << len(TacticSource)) - 1
        self._previews: dict[PreviewFeature, bool] = {}

    def set_flag(self, flag: BuilderFlag) -> None:
        require_type("a flag", flag, BuilderFlag)
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        require_type("a flag", flag, BuilderFlag)
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        require_type("a flag", flag, BuilderFlag)
        return flag.is_in(self.flags)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        """In bytes. Only WORKSPACE has an effect."""
        require_type("a pool", pool, MemoryPoolType)
        if not 0 <= pool_size < 1 << 64:
            raise ValueError(f"the limit of {pool.name} must be a number of bytes, not {pool_size}")
        self._limits[pool] = int(pool_size)

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._limits.get(pool, NO_LIMIT)

    @property
    def max_workspace_size(self) -> int:
        return self.get_memory_pool_limit(MemoryPoolType.WORKSPACE)

    @max_workspace_size.setter
    def max_workspace_size(self, size: int) -> None:
        self.set_memory_pool_limit(MemoryPoolType.WORKSPACE, size)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        require_type("a profile", profile, IOptimizationProfile)
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        """Batches have its optimal shapes. By default they have those of the first profile."""
        require_type("a profile", profile, IOptimizationProfile)
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags |= 1 << flag

    def clear_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags &= ~(1 << flag)

    def get_quantization_flag(self, flag: QuantizationFlag) -> bool:
        return flag.is_in(self.quantization_flags)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._previews[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._previews.get(feature, False)

    def create_timing_cache(self, serialized_timing_cache: Buffer) -> ITimingCache:
        """From b"" for a new one."""
        return ITimingCache(self._logger, serialized_timing_cache)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        """Builds read and extend it. One cache serves any devices, so there is never a mismatch."""
        require_type("a timing cache", cache, ITimingCache)
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache
