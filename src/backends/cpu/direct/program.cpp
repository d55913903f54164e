#include "backends/cpu/direct/program.h"

namespace octavo::cpu {
namespace {

int argument_count(const Step& step) {
  if (step.kind != Step::Kind::kApply) return step.kind == Step::Kind::kAddInput ? 1 : 0;
  switch (step.fn) {
    case Fn::kWhere:
      return 3;
    case Fn::kAdd:
    case Fn::kSub:
    case Fn::kMul:
    case Fn::kDiv:
    case Fn::kMin:
    case Fn::kMax:
    case Fn::kPRelu:
    case Fn::kEqual:
    case Fn::kLess:
    case Fn::kLessOrEqual:
    case Fn::kPow:
      return 2;
    default:
      return 1;
  }
}

bool applies(const Step& step, Fn fn) { return step.kind == Step::Kind::kApply && step.fn == fn; }

// Only then does a clip commute with the store's multiplication.
bool takes_clip(const Operand& output) {
  return output.dtype == DType::kFloat32 ||
         (is_8bit(output.dtype) && output.inverse_scale > 0 && output.inverse_scale < INFINITY);
}

// An operation on the steps' values, before they have slots.
struct Draft {
  Operation operation;
  std::vector<int> reads;
  int value;
};

class Translator {
 public:
  explicit Translator(const Layer& layer) : layer_(layer), sources_(layer.steps.size() + 1) {}

  Program translate() {
    Stores stores = stores_of(layer_);
    results_ = stores.values;
    const int last = std::ranges::max(results_);
    program_.encodings = std::move(stores.encodings);
    readers_.assign(sources_.size(), 0);
    for (const int result : results_) ++readers_[result];
    for (int value = 1; value <= last; ++value) {
      for (int i = 0; i < argument_count(step(value)); ++i) ++readers_[step(value).arguments[i]];
    }
    for (int value = 1; value <= last; ++value) add(value);
    assign_slots();
    return std::move(program_);
  }

 private:
  const Step& step(int value) const { return layer_.steps[value - 1]; }
  bool is_constant(int value) const { return sources_[value].kind == Source::Kind::kConstant; }

  void add(int value) {
    const Step& next = step(value);
    if (next.kind == Step::Kind::kConstant) {
      sources_[value] = {Source::Kind::kConstant, static_cast<int>(program_.constants.size())};
      program_.constants.emplace_back().fill(next.alpha);
      if (std::ranges::count(results_, value) > 0) spell_out(value);
      return;
    }
    Draft draft{{.fn = next.fn, .alpha = next.alpha, .beta = next.beta, .input = next.input},
                {next.arguments.begin(), next.arguments.begin() + argument_count(next)},
                value};
    if (next.kind != Step::Kind::kApply) {
      draft.operation.kind = Operation::Kind::kLoad;
      draft.operation.decoding = decoding_of(layer_.inputs[next.input]);
    }
    if (next.kind == Step::Kind::kAddInput) {
      draft.operation.decoding.scale = next.alpha;
      draft.operation.combine = Combine::kFused;
      if (is_constant(next.arguments[0])) spell_out(next.arguments[0]);
    }
    if (applies(next, Fn::kAdd) || applies(next, Fn::kMul)) {
      if (!absorb(draft, 1)) absorb(draft, 0);
    }
    drafts_.push_back(std::move(draft));
  }

  // Loads and stores need a whole array, which a clip that changes nothing provides.
  void spell_out(int constant) {
    drafts_.push_back({{.fn = Fn::kClip, .alpha = -INFINITY, .beta = INFINITY}, {constant}, constant});
  }

  // Lets a sum or product do the work of the load or sigmoid that only it reads.
  bool absorb(Draft& draft, int side) {
    const int value = draft.reads[side], other = draft.reads[1 - side];
    const auto producer = std::ranges::find(drafts_, value, &Draft::value);
    if (producer == drafts_.end() || readers_[value] != 1 || is_constant(other)) return false;
    const bool product = draft.operation.fn == Fn::kMul;
    if (step(value).kind == Step::Kind::kLoad) {
      draft.operation = producer->operation;
      draft.operation.combine = product ? Combine::kMul : Combine::kAdd;
    } else if (product && applies(step(value), Fn::kSigmoid) && step(value).arguments[0] == other) {
      draft.operation.kind = Operation::Kind::kSilu;
    } else {
      return false;
    }
    draft.reads = {other};
    drafts_.erase(producer);
    return true;
  }

  // All loops may write over an argument.
  void assign_slots() {
    std::vector<size_t> last_read(sources_.size(), 0);
    for (size_t i = 0; i < drafts_.size(); ++i) {
      for (const int value : drafts_[i].reads) last_read[value] = i;
    }
    for (const int result : results_) last_read[result] = drafts_.size();
    std::vector<int> holders = {0};
    for (size_t i = 0; i < drafts_.size(); ++i) {
      Draft& draft = drafts_[i];
      for (size_t a = 0; a < draft.reads.size(); ++a) draft.operation.arguments[a] = sources_[draft.reads[a]];
      size_t slot = 0;
      while (slot < holders.size() && last_read[holders[slot]] > i) ++slot;
      if (slot == holders.size()) holders.emplace_back();
      holders[slot] = draft.value;
      draft.operation.slot = static_cast<int>(slot);
      sources_[draft.value] = {Source::Kind::kSlot, draft.operation.slot};
      program_.operations.push_back(draft.operation);
    }
    program_.slots = static_cast<int>(holders.size());
    for (const int result : results_) program_.results.push_back(sources_[result]);
  }

  const Layer& layer_;
  std::vector<int> results_;
  std::vector<Source> sources_;  // By value.
  std::vector<int> readers_;
  std::vector<Draft> drafts_;
  Program program_;
};

}  // namespace

Encoding encoding_of(const Operand& output, float low, float high) {
  if (!is_8bit(output.dtype)) return {output.dtype, 1, 0, low, high};
  const auto lowest = static_cast<float>((output.dtype == DType::kInt8 ? -128 : 0) - output.zero_point);
  const float inverse = takes_clip(output) ? output.inverse_scale : 1;
  return {output.dtype, output.inverse_scale, output.zero_point, clip(low * inverse, lowest, lowest + 255),
          clip(high * inverse, lowest, lowest + 255)};
}

Stores stores_of(const Layer& layer) {
  Stores stores;
  const auto last = static_cast<int>(layer.steps.size());
  const Step* clip = last > 0 && applies(layer.steps.back(), Fn::kClip) ? &layer.steps.back() : nullptr;
  if (clip != nullptr && !(clip->alpha <= clip->beta && std::ranges::all_of(layer.outputs, takes_clip)))
    clip = nullptr;
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    const int value = value_stored_by(layer, i);
    const bool clips = clip != nullptr && value == last;
    stores.values.push_back(clips ? clip->arguments[0] : value);
    stores.encodings.push_back(clips ? encoding_of(layer.outputs[i], clip->alpha, clip->beta)
                                     : encoding_of(layer.outputs[i]));
  }
  return stores;
}

Program translate_steps(const Layer& layer) { return Translator(layer).translate(); }

Decoding decoding_of(const Operand& operand) {
  if (is_8bit(operand.dtype)) return {operand.dtype, operand.scale, operand.zero_point};
  return {operand.dtype == DType::kBool ? DType::kUInt8 : operand.dtype};
}

}  // namespace octavo::cpu
