#include "support/kernel_tester.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "base/text.h"
#include "graph/operator.h"
#include "plan/reference.h"

namespace octavo::testing {
namespace {

constexpr int64_t kGuardBytes = 512;

// An operand's memory on the host, with guard bytes on both sides.
struct Region {
  View view;
  std::vector<uint8_t> bytes;
  int64_t origin = 0, end = 0;  // Of element 0, and past the last element, in `bytes`.

  View at(void* base) const {
    return {static_cast<char*>(base) + origin, view.dtype, view.shape, view.strides};
  }
};

template <class Visit>
void for_each_offset(const View& view, Visit visit) {
  if (element_count(view.shape) == 0) return;
  Extents index(view.shape.size());
  do {
    visit(offset_of(index, view.strides), index);
  } while (next_index(index, view.shape));
}

Region make_region(const Operand& operand, const Bindings& bindings, std::mt19937& random) {
  Region region{view_of(operand, bindings)};
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const int64_t reach = std::max<int64_t>(region.view.shape[axis] - 1, 0) * region.view.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  const auto size = static_cast<int64_t>(size_of(operand.dtype));
  region.origin = round_up(kGuardBytes - lowest * size, 256);
  region.end = region.origin + (highest + 1) * size;
  region.bytes.resize(region.end + kGuardBytes);
  // Runs of 0xff are NaNs in both float types.
  for (uint8_t& byte : region.bytes) byte = is_float(operand.dtype) ? 0xff : random();
  return region;
}

void fill(Region& region, const Operand& operand, Fill fill, std::mt19937& random) {
  std::normal_distribution<float> normal;
  void* data = region.bytes.data() + region.origin;
  const int lowest = operand.dtype == DType::kInt8 ? -128 : 0;
  for_each_offset(region.view, [&](int64_t offset, const Extents&) {
    if (is_8bit(operand.dtype)) {
      if (fill == Fill::kExtremes)
        static_cast<uint8_t*>(data)[offset] = lowest + (random() % 4 == 0 ? 0 : 255);
      if (fill == Fill::kSmall) {
        const float steps = random() % 100 == 0 ? 120 : 20;
        static_cast<uint8_t*>(data)[offset] =
            quantize(normal(random), steps, operand.zero_point, lowest, lowest + 255);
      }
      return;
    }
    visit_dtype(operand.dtype, [&]<class T>(T) {
      const float value = is_float(operand.dtype)
                              ? normal(random) * (fill == Fill::kExtremes ? 8.0f : 1.0f)
                              : static_cast<float>(random() % (std::is_same_v<T, bool> ? 2 : 100));
      static_cast<T*>(data)[offset] = static_cast<T>(value);
    });
  });
}

bool only_selects(const Node& node) {
  return node.op->name == "TopK" ||
         (node.op->name.starts_with("Scatter") && !node.attributes.has("reduction"));
}

// The error allowed in a result of about 1. Sums of FP32 products differ by their order: depth^0.5 * 2^-24
// and a margin. Tensor cores cut their FP32 sums short of that, and fast sigmoids are good to 2^-11.
float tolerance_of(const Layer& layer) {
  if (const auto* chain = layer.as<Chain>()) {
    float sum = 0;
    for (const Layer& link : chain->links) sum += tolerance_of(link);
    return sum;
  }
  if (const auto* call = layer.as<NodeCall>()) return only_selects(call->node) ? 0 : 5e-5f;
  const bool inexact_step = std::ranges::any_of(
      layer.steps, [](const Step& step) { return step.kind == Step::Kind::kApply && step.fn > Fn::kWhere; });
  // On tensor cores the probabilities are FP16.
  if (layer.as<Attention>() != nullptr) return layer.precision == Precision::kFp16 ? 1.5e-3f : 5e-5f;
  const auto* pool = layer.as<Pool>();
  const bool sums = layer.as<Product>() != nullptr || (pool != nullptr && pool->average);
  const bool float_sums = (sums && !is_8bit(multiplied_input(layer).dtype)) || layer.as<Row>() != nullptr ||
                          (layer.as<MatMul>() != nullptr && layer.precision != Precision::kInt8);
  const bool stores_fp32 = std::ranges::count(layer.outputs, DType::kFloat32, &Operand::dtype) > 0;
  if (inexact_step) return layer.precision == Precision::kFp32 && stores_fp32 ? 5e-5f : 2e-3f;
  return !float_sums ? 0 : layer.precision == Precision::kFp16 ? 2e-4f : 5e-5f;
}

// Where attention rounds its probabilities, one may fall the other way. Few results may then err by this
// more.
float rare_error_of(const Layer& layer) {
  const auto* attention = layer.as<Attention>();
  return attention != nullptr && attention->probabilities ? 8 * attention->probabilities->scale : 0;
}

const Layer* writer_of(const Layer& layer, size_t output) {
  if (const auto* chain = layer.as<Chain>())
    for (size_t link = 0; link < chain->links.size(); ++link)
      if (std::ranges::count(chain->stores[link], static_cast<int>(output)) > 0) return &chain->links[link];
  return &layer;
}

// Empty if all is well.
std::string compare(const Layer& whole, size_t output, const Region& expected, std::vector<uint8_t> actual,
                    int alignment) {
  const Layer& layer = *writer_of(whole, output);
  const Operand& operand = whole.outputs[output];
  const float tolerance = tolerance_of(whole);
  const auto size = static_cast<int64_t>(size_of(operand.dtype));
  const bool image = layer.as<Product>() != nullptr || layer.as<Pool>() != nullptr;
  const int channels = image ? channel_axis(layer) : kNone;
  const Operand raw{.dtype = operand.dtype};
  const uint8_t* want = expected.bytes.data() + expected.origin;
  uint8_t* got = actual.data() + expected.origin;
  int64_t wrong = 0, off_by_one = 0, rare = 0;
  std::string first;
  for_each_offset(expected.view, [&](int64_t offset, const Extents& index) {
    if (std::memcmp(want + offset * size, got + offset * size, size) != 0) {
      const float a = load_element(raw, want, offset), b = load_element(raw, got, offset);
      const float rounding = operand.dtype == DType::kFloat16 && tolerance > 0 ? 1e-3f : 0;
      const float allowed =
          is_8bit(operand.dtype) ? (tolerance > 0 ? 1.0f : 0.0f) : (tolerance + rounding) * (1 + fabsf(a));
      const bool close = fabsf(a - b) <= allowed + rare_error_of(layer) || (a != a && b != b);
      rare += fabsf(a - b) > allowed ? 1 : 0;
      off_by_one += is_8bit(operand.dtype) ? 1 : 0;
      if ((!close || !(is_float(operand.dtype) || is_8bit(operand.dtype))) && wrong++ == 0)
        first = fmt::format("at {} expected {} and got {}", shape_text(index), a, b);
    }
    int64_t checked = size;
    if (image && index[channels] + 1 == expected.view.shape[channels])
      checked += round_up((index[channels] + 1) * size, alignment) - (index[channels] + 1) * size;
    std::memcpy(got + offset * size, want + offset * size, checked);
  });
  const int64_t count = element_count(expected.view.shape);
  if (wrong > 0) return fmt::format("{} of {} elements are wrong; {}", wrong, count, first);
  if (rare > count / 20) return fmt::format("{} of {} elements show other probabilities", rare, count);
  if (off_by_one > 8 + count / 10) return fmt::format("{} of {} codes are off by one", off_by_one, count);
  return actual == expected.bytes ? "" : "it wrote outside its output";
}

// Device memory for a region. With `fenced`, the bytes past the last element cannot be touched.
struct Placed {
  std::shared_ptr<void> memory;
  char* base;
  size_t bytes;
};

Placed place(Backend& backend, Queue& queue, const Region& region, bool fenced) {
  Placed placed{.bytes = region.bytes.size()};
  if (fenced && backend.traits().host_memory) {
    const size_t page = sysconf(_SC_PAGESIZE), length = round_up(region.end, page) + page;
    char* pages =
        static_cast<char*>(mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + length - page, page, PROT_NONE);
    placed = {{pages, [length](void* p) { munmap(p, length); }},
              pages + length - page - region.end,
              size_t(region.end)};
  } else {
    placed.memory = backend.allocate(placed.bytes);
    placed.base = static_cast<char*>(placed.memory.get());
  }
  queue.upload(placed.base, region.bytes.data(), placed.bytes);
  return placed;
}

struct Problem {
  std::vector<Region> inputs, outputs, expected;
  int shared_input = kNone;  // outputs[0] lies on this one.
  Fault fault;
  Bindings bindings;
};

Problem make_problem(const Layer& layer, const Trial& trial, const Bindings& bindings, int shared_input) {
  std::mt19937 random(trial.seed);
  Problem problem{.shared_input = shared_input, .bindings = bindings};
  for (const Operand& operand : layer.inputs) {
    const auto given = trial.given.find(static_cast<int>(problem.inputs.size()));
    Region& region = problem.inputs.emplace_back(make_region(operand, bindings, random));
    if (given == trial.given.end()) {
      fill(region, operand, trial.fill, random);
    } else {
      copy(view_of(given->second.reshaped(region.view.shape)), region.at(region.bytes.data()));
    }
  }
  for (const Operand& operand : layer.outputs)
    problem.outputs.push_back(make_region(operand, bindings, random));
  if (shared_input != kNone) problem.outputs[0].bytes = problem.inputs[shared_input].bytes;
  problem.expected = problem.outputs;
  std::vector<View> inputs, outputs;
  for (Region& region : problem.inputs) inputs.push_back(region.at(region.bytes.data()));
  for (Region& region : problem.expected) outputs.push_back(region.at(region.bytes.data()));
  try {
    run_reference(layer, inputs, outputs, &problem.fault, &bindings);
  } catch (const InputError&) {
    if (!trial.bad_index) throw;
    problem.fault = {1, *trial.bad_index};
  }
  if (trial.counted_axis) {
    const int64_t count = *static_cast<const int64_t*>(outputs[1].data);
    const auto beyond = [&](Region& region) {
      View view = region.at(region.bytes.data());
      view.data = static_cast<int64_t*>(view.data) + count * view.strides[*trial.counted_axis];
      view.shape[*trial.counted_axis] -= count;
      return view;
    };
    copy(beyond(problem.outputs[0]), beyond(problem.expected[0]));
  }
  return problem;
}

std::string run_problem(Backend& backend, Queue& queue, const Layer& layer, const Kernel& kernel,
                        const Problem& problem) {
  std::vector<Placed> inputs, outputs;
  Call call{.kernel = &kernel, .bindings = &problem.bindings};
  for (size_t i = 0; i < layer.inputs.size(); ++i) {
    inputs.push_back(place(backend, queue, problem.inputs[i], layer.inputs[i].external));
    call.inputs.push_back(problem.inputs[i].at(inputs[i].base));
  }
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    const bool shared = i == 0 && problem.shared_input != kNone;
    outputs.push_back(shared ? inputs[problem.shared_input]
                             : place(backend, queue, problem.outputs[i], layer.outputs[i].external));
    call.outputs.push_back(problem.outputs[i].at(outputs[i].base));
  }
  const std::vector<uint8_t> noise(kernel.workspace_bytes(call.inputs, call.outputs) + kSlackBytes, 0xff);
  const std::shared_ptr<void> workspace = backend.allocate(noise.size());
  queue.upload(workspace.get(), noise.data(), noise.size());
  call.workspace = workspace.get();
  const std::shared_ptr<void> report = backend.allocate_shared(sizeof(Fault));
  if (layer.as<Lookup>() != nullptr || layer.as<NodeCall>() != nullptr) call.fault = new (report.get()) Fault;
  const auto sequence = queue.record({&call, 1});
  sequence->launch();
  queue.wait();
  if (call.fault != nullptr && (call.fault->raised != 0 || problem.fault.raised != 0)) {
    const bool same = call.fault->raised == problem.fault.raised && call.fault->index == problem.fault.index;
    return same ? ""
                : fmt::format("it reported the index {}, not {}", call.fault->index, problem.fault.index);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::vector<uint8_t> actual = problem.outputs[i].bytes;
    queue.download(actual.data(), outputs[i].base, outputs[i].bytes);
    const std::string fault = compare(layer, i, problem.expected[i], actual, backend.traits().alignment);
    if (!fault.empty()) return fmt::format("output {}: {}", i, fault);
  }
  return "";
}

int sharable_input(const Layer& layer) {
  if (const auto* chain = layer.as<Chain>()) {
    const Layer& link = *writer_of(layer, 0);
    const int own = sharable_input(link);
    const int input = own == kNone ? kNone : chain->feeds[&link - chain->links.data()][own].input;
    return input != kNone && layer.inputs[input].last_use ? input : kNone;
  }
  const Operand& output = layer.outputs[0];
  const auto suits = [&](const Operand& input) {
    return input.last_use && size_of(input.dtype) == size_of(output.dtype) && input.strides == output.strides;
  };
  for (const Step& step : layer.steps)
    if (step.input != kNone && suits(layer.inputs[step.input])) return step.input;
  const auto* row = layer.as<Row>();
  return row != nullptr && !row->reduces() && suits(layer.inputs[0]) ? 0 : kNone;
}

}  // namespace

std::vector<Choice> all_choices(const Backend& backend, std::span<const Layer> layers,
                                const Bindings& typical) {
  std::vector<Choice> choices;
  for (const Layer& layer : layers)
    for (const std::string& tactic : backend.candidates(layer, typical).tactics)
      choices.push_back({&layer, tactic});
  return choices;
}

std::vector<std::string> expect_matches_reference(Backend& backend, const Layer& layer, const Trial& trial) {
  const Candidates candidates =
      trial.tactics.empty() ? backend.candidates(layer, trial.typical) : Candidates{trial.tactics};
  EXPECT_FALSE(candidates.tactics.empty()) << "no kernel: " << candidates.why_none;
  std::vector<Choice> choices;
  for (const std::string& tactic : candidates.tactics) choices.push_back({&layer, tactic});
  backend.compile(choices);
  std::vector<Problem> problems;
  for (const int64_t batch : trial.batches) {
    Bindings bindings = trial.typical;
    bindings["batch"] = batch;
    problems.push_back(make_problem(layer, trial, bindings, kNone));
    if (const int input = sharable_input(layer); input != kNone)
      problems.push_back(make_problem(layer, trial, bindings, input));
  }
  const auto queue = backend.make_queue();
  for (const std::string& tactic : candidates.tactics) {
    const auto kernel = backend.prepare(layer, tactic);
    for (const Problem& problem : problems) {
      const std::string fault = run_problem(backend, *queue, layer, *kernel, problem);
      if (fault.empty()) continue;
      ADD_FAILURE() << fmt::format("{} [{}] from {} to {}{}, seed {}: {}", kind_of(layer), tactic,
                                   shape_text(problem.inputs[0].view.shape),
                                   shape_text(problem.outputs[0].view.shape),
                                   problem.shared_input == kNone ? "" : " in place", trial.seed, fault);
      break;
    }
  }
  return candidates.tactics;
}

}  // namespace octavo::testing
