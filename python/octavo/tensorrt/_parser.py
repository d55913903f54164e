"""From an ONNX file to a network."""

import os
from pathlib import Path

from .. import _core
from .._errors import InputError
from .._model import describe_model
from ._base import Buffer, Interface, RefusalError, bytes_of, item_at, require_type
from ._config import IBuilderConfig
from ._enums import ErrorCode, OnnxParserFlag
from ._logger import ILogger
from ._network import INetworkDefinition


class ParserError(Interface):
    """`desc()` names the nodes at fault. There is no index of a node, nor a place in the parser's source."""

    def __init__(self, code: ErrorCode, description: str) -> None:
        self._code = code
        self._description = description

    def code(self) -> ErrorCode:
        return self._code

    def desc(self) -> str:
        return self._description

    def node(self) -> int:
        return -1

    def file(self) -> str:
        return ""

    def line(self) -> int:
        return 0

    def func(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{self._code.name}: {self._description}"


def _check(model: bytes) -> None:
    try:
        describe_model(model)
    except InputError as error:
        # Some models can be read only at fixed sizes, which the profile may yet give.
        if "shape=" not in error.remedy:
            raise


class OnnxParser(Interface):
    flags = 1 << OnnxParserFlag.NATIVE_INSTANCENORM

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        require_type("the network", network, INetworkDefinition)
        require_type("the logger", logger, ILogger)
        self._network = network
        self._logger = logger
        self._errors: list[ParserError] = []

    def parse(self, model: Buffer, path: str | os.PathLike[str] | None = None) -> bool:
        """`path` is that of the model's file, and locates its external weights."""
        try:
            from ._source import Source
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("OnnxParser needs the onnx package: pip install onnx") from error

        name = os.fspath(path or "the model")
        if self._network._source is not None:
            return self._fail(
                ErrorCode.INVALID_VALUE, f"{name}: the network holds a model already; create another"
            )
        try:
            source = Source(bytes_of("the model", model), Path(path) if path else None)
            _check(source.as_read())
        except RefusalError as error:
            return self._fail(ErrorCode.MODEL_DESERIALIZE_FAILED, f"{name}: {error}")
        except InputError as error:
            code = (
                ErrorCode.UNSUPPORTED_NODE
                if "unsupported operators" in error.cause
                else ErrorCode.INVALID_GRAPH
            )
            return self._fail(code, str(error).replace("<bytes>", name, 1))
        source.fill(self._network)
        return True

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        try:
            contents = Path(model).read_bytes()
        except OSError as error:
            return self._fail(
                ErrorCode.MODEL_DESERIALIZE_FAILED, f"cannot read {os.fspath(model)}: {error.strerror}"
            )
        return self.parse(contents, model)

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return item_at(self._errors, index, "errors")

    def clear_errors(self) -> None:
        self._errors.clear()

    def supports_operator(self, op_name: str) -> bool:
        return any(_core.has_operator(domain + op_name) for domain in ("", "ai.onnx.ml.", "com.microsoft."))

    def set_builder_config(self, builder_config: IBuilderConfig) -> bool:
        """Does nothing, as parsing does not depend on it."""
        return True

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return flag.is_in(self.flags)

    def _fail(self, code: ErrorCode, description: str) -> bool:
        self._errors.append(ParserError(code, description))
        self._logger.log(ILogger.ERROR, description)
        return False
