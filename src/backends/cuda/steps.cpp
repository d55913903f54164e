#include "backends/cuda/steps.h"

#include <bit>

#include "base/text.h"

namespace octavo::cuda {
namespace {

// Whether a store gives `y` the same code as it gives `limit`, an infinity.
bool saturates(const Operand& output, float y, float limit) {
  const int lowest = output.dtype == DType::kInt8 ? -128 : 0;
  const auto code = [&](float value) {
    return quantize(value, output.inverse_scale, output.zero_point, lowest, lowest + 255);
  };
  return code(y) == code(limit);
}

std::string quantizer_function(const Layer& layer) {
  std::string text = "  static OCTAVO_INLINE Quantizer quantizer(int output, Quantizer given) {\n";
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    if (layer.outputs[i].inverse_scale == 1)
      text += fmt::format("    if (output == {}) given.inverse_scale = 1;\n", i);
    if (layer.outputs[i].zero_point == 0)
      text += fmt::format("    if (output == {}) given.zero_point = 0;\n", i);
  }
  return text + "    return given;\n  }\n";
}

class StepWriter {
 public:
  StepWriter(const Layer& layer, std::string_view apply) : layer_(layer), apply_(apply) {}

  StepCode write() {
    std::string body =
        fmt::format("    const float v0 = {};\n", layer_.as<Map>() != nullptr ? load(0) : "result");
    for (size_t i = 0; i < layer_.steps.size(); ++i)
      body += fmt::format("    const float v{} = {};\n", i + 1, expression(layer_.steps[i]));
    std::vector<std::string> loads, stores;
    for (const int input : code_.loads) loads.emplace_back(device_type(layer_.inputs[input].dtype));
    for (const Operand& output : layer_.outputs) stores.emplace_back(device_type(output.dtype));
    const bool is_row = layer_.as<Row>() != nullptr;
    for (size_t i = 0; is_row && i < layer_.outputs.size(); ++i)
      body += fmt::format("    stored[{}] = v{};\n", i, value_stored_by(layer_, i));
    code_.text = fmt::format(
        "struct Steps {{\n  using Loads = Types<{}>;\n  using Stores = Types<{}>;\n"
        "  static OCTAVO_INLINE float apply(float result, const float* loaded, const StepConstants& "
        "constants{}) {{\n"
        "{}    return v{};\n  }}\n{}}};\n",
        join(loads, ", "), join(stores, ", "), is_row ? ", float* stored" : "", body, layer_.steps.size(),
        quantizer_function(layer_));
    return code_;
  }

 private:
  // Numbers that let the compiler drop an operation are literals, as are those for which there is no room.
  std::string number(float value) {
    if (value == 0 || value == 1 || std::isinf(value) || constants_used_ == StepConstants::kCapacity)
      return fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(value));
    code_.constants.values[constants_used_] = value;
    return fmt::format("constants.values[{}]", constants_used_++);
  }

  // For an 8-bit input, float(code - zero point), which is exact.
  std::string centered(int input) {
    const size_t slot = std::ranges::find(code_.loads, input) - code_.loads.begin();
    if (slot == code_.loads.size()) code_.loads.push_back(input);
    const Operand& operand = layer_.inputs[input];
    if (!is_8bit(operand.dtype) || operand.zero_point == 0) return fmt::format("loaded[{}]", slot);
    return fmt::format("(loaded[{}] - {})", slot, number(static_cast<float>(operand.zero_point)));
  }

  std::string load(int input) {
    std::string text = centered(input);
    if (is_8bit(layer_.inputs[input].dtype)) text += " * " + number(layer_.inputs[input].scale);
    return text;
  }

  bool is_clip_before_codes(const Step& step) const {
    return &step == &layer_.steps.back() && step.fn == Fn::kClip && step.alpha <= step.beta &&
           std::ranges::all_of(layer_.outputs, [](const Operand& output) { return is_8bit(output.dtype); });
  }

  // A bound at which the stores saturate anyway costs nothing: Relu before an unsigned code, for one.
  std::string clip_before_codes(const Step& step) {
    const auto is_implied = [&](float bound, float limit) {
      return std::ranges::all_of(layer_.outputs,
                                 [&](const Operand& output) { return saturates(output, bound, limit); });
    };
    std::string text = fmt::format("v{}", step.arguments[0]);
    if (!is_implied(step.alpha, -INFINITY)) text = fmt::format("at_least({}, {})", text, number(step.alpha));
    if (!is_implied(step.beta, INFINITY)) text = fmt::format("at_most({}, {})", text, number(step.beta));
    return text;
  }

  std::string expression(const Step& step) {
    if (step.kind == Step::Kind::kConstant) return number(step.alpha);
    if (step.kind == Step::Kind::kLoad) return load(step.input);
    if (step.kind == Step::Kind::kAddInput) {
      const std::string term = centered(step.input);
      return fmt::format("fmaf({}, {}, v{})", term, number(step.alpha), step.arguments[0]);
    }
    if (is_clip_before_codes(step)) return clip_before_codes(step);
    const std::string alpha = number(step.alpha), beta = number(step.beta);
    return fmt::format("{}(Fn({}), v{}, v{}, v{}, {}, {})", apply_, static_cast<int>(step.fn),
                       step.arguments[0], step.arguments[1], step.arguments[2], alpha, beta);
  }

  const Layer& layer_;
  std::string_view apply_;
  StepCode code_;
  int constants_used_ = 0;
};

}  // namespace

StepCode generate_steps(const Layer& layer, std::string_view apply) {
  return StepWriter(layer, apply).write();
}

std::string_view device_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat16: return "f16";
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kInt8: return "s8";
    case DType::kUInt8: return "u8";
    case DType::kInt16: return "s16";
    case DType::kUInt16: return "u16";
    case DType::kInt32: return "s32";
    case DType::kUInt32: return "u32";
    case DType::kInt64: return "s64";
    case DType::kUInt64: return "u64";
    case DType::kBool: return "bool";
  }
  // clang-format on
  internal_error("unknown element type");
}

}  // namespace octavo::cuda
