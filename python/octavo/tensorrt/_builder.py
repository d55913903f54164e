"""From a network to an engine."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

from .._build import build
from .._engine import Engine
from .._errors import InputError
from . import _calibrators, _memory
from ._base import IHostMemory, Interface, require_type
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import ICudaEngine
from ._enums import BuilderFlag
from ._logger import ILogger, logging_failure, relay_to
from ._network import INetworkDefinition
from ._translate import Translation


class Builder(Interface):
    max_batch_size = 1  # Of implicit batches. A network from ONNX ignores it.

    def __init__(self, logger: ILogger) -> None:
        require_type("the logger", logger, ILogger)
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    @property
    def platform_has_fast_fp16(self) -> bool:
        """True on a CPU too, where FP16 runs as FP32, so that a script takes the same path everywhere."""
        return True

    @property
    def platform_has_fast_int8(self) -> bool:
        return True

    @property
    def platform_has_tf32(self) -> bool:
        return False

    @property
    def num_DLA_cores(self) -> int:
        return 0

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self._logger, int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        """An ordinary Octavo engine file. On failure the logger is told why, and the result is None."""
        engine = self._build(network, config)
        return None if engine is None else IHostMemory(engine.to_bytes())

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        engine = self._build(network, config)
        return None if engine is None else ICudaEngine(engine, self._logger)

    build_engine_with_config = build_engine

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> Engine | None:
        require_type("the network", network, INetworkDefinition)
        require_type("the configuration", config, IBuilderConfig)
        if config.int8_calibrator is not None:
            require_type("int8_calibrator", config.int8_calibrator, _calibrators.IInt8Calibrator)
        cache = None if config.get_flag(BuilderFlag.DISABLE_TIMING_CACHE) else config.get_timing_cache()
        with logging_failure(self._logger), cache._as_file() if cache else nullcontext() as timings:
            job = Translation(network, config, self._logger)
            device, log = _memory.current_device(), relay_to(self._logger)
            engine = build(job.model, timing_cache=timings, device=device, log=log, **job.options)
            if job.calibrator is not None:
                self._hand_over_cache(engine, job.calibrator)
            self._logger.log(ILogger.INFO, engine.summary())
            return engine
        return None

    def _hand_over_cache(self, engine: Engine, calibrator: _calibrators.IInt8Calibrator) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "calibration.cache")
            try:
                engine.export_ranges(path, log=relay_to(self._logger))
            except InputError as error:  # As when nothing is INT8. The engine is still good.
                self._logger.log(ILogger.WARNING, f"no calibration cache is written: {error.cause}")
                return
            _calibrators.write_cache(calibrator, path.read_bytes())
