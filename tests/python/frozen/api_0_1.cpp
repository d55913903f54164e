// A user's program for release 0.1, which calls all that include/octavo/ declared then. Never edit it: if it
// stops compiling or passing, so have users' programs. A release that adds to the interface adds a file.
//
// It runs in a folder that has m.onnx, the classifier of tests/e2e/small_models.py.
#include <octavo/octavo.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <source_location>

namespace {

using octavo::Batch;
using octavo::DType;
using octavo::Extents;
using octavo::Precision;
using octavo::Tensor;

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "line %u does not hold\n", where.line());
  std::exit(1);
}

template <class Failure, class Work>
bool throws(const Work& work) {
  try {
    work();
  } catch (const Failure&) {
    return true;
  }
  return false;
}

// For fields whose values depend on the machine or the planner: they need only exist.
template <class... Fields>
void use(const Fields&...) {}

Tensor pictures(int64_t count, int seed = 0) {
  const Tensor tensor(DType::kFloat32, {count, 3, 8, 8});
  double step = seed * 1000;
  for (float& value : tensor.values<float>()) value = static_cast<float>(std::sin(std::pow(++step, 2)));
  return tensor;
}

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

class Generated : public octavo::DataSource {
 public:
  void expect(const std::vector<octavo::ExpectedInput>& inputs) override {
    ::expect(inputs.at(0).has_samples && inputs[0].tensor.name == "x");
  }
  std::optional<Batch> next() override {
    if (given_ == 4) return {};
    return Batch{{"", pictures(4, given_++)}};
  }
  int64_t samples() const override { return 16; }
  std::string origin() const override { return "the generator"; }

 private:
  int given_ = 0;
};

octavo::BuildOptions on_cpu() {
  octavo::BuildOptions options;
  options.device = "cpu";
  options.threads = 1;
  return options;
}

void use_tensors() {
  int32_t numbers[] = {1, 2, 3, 4, 5, 6};
  const Tensor view(DType::kInt32, {3, 2}, numbers, std::make_shared<int>());
  expect(view && !Tensor() && view.rank() == 2 && view.size() == 6 && view.bytes() == 24);
  expect(view.data() == numbers && view.clone().data() != numbers && view.dtype() == DType::kInt32);
  expect(view.rows(1, 2).values<int32_t>()[0] == 3 && view.reshaped({6}).shape() == Extents{6});
  use(DType::kUInt8, DType::kInt8, DType::kUInt16, DType::kInt16, DType::kInt64, DType::kBool,
      DType::kFloat64, DType::kUInt32, DType::kUInt64);
  expect(size_of(DType::kFloat16) == 2 && name_of(DType::kFloat16) == "float16");
  expect(name_of(Precision::kInt8) == "int8" && !octavo::version().empty());
  const octavo::Error& error = octavo::InputError("cause", "remedy");
  expect(error.cause() == "cause" && error.remedy() == "remedy" && *error.what() == 'c');
}

void read_the_model(const std::string& bytes) {
  const octavo::ModelInfo info = octavo::describe_model("m.onnx");
  expect(shape_text(info.inputs.at(0)) == "[N, 3, 8, 8]" && info.outputs.at(0).name == "y");
  expect(!info.quantized && info.float_type == Precision::kFp32);
  expect(info.nodes.at(0).name == "stem_node" && info.nodes[0].outputs.at(0).name == "stem");
  const octavo::SizeChooser choose = [](const std::string&, const std::vector<octavo::Dimension>& declared) {
    expect(declared.at(0).is_free() && declared[0].expression == "N" && declared[1].size == 3);
    return Extents{2, 3, 8, 8};
  };
  expect(shape_text(octavo::describe_model_from_bytes(bytes, choose).outputs.at(0)) == "[2, 5]");
}

octavo::Engine build_int8() {
  int details = 0, steps = 0;
  octavo::BuildOptions options = on_cpu();
  options.observer = {.warning = [](const std::string&) {},
                      .detail = [&](const std::string&) { ++details; },
                      .progress = [&](const std::string&, int64_t, int64_t) { ++steps; }};
  options.precision = Precision::kInt8;
  options.float_type = Precision::kFp32;
  options.calibration = std::make_shared<Generated>();
  options.calibrator = "minmax";
  options.symmetric = true;
  options.shapes["x"] = octavo::ShapeRange{.min = {1, 3, 8, 8}, .opt = {2, 3, 8, 8}, .max = {4, 3, 8, 8}};
  options.layer_precision = {octavo::PrecisionRule{.pattern = "y_node", .precision = Precision::kFp32}};
  options.output_precision = {{"body_relu", Precision::kFp32}};
  options.no_fuse = {"stem_relu_node"};
  options.timing_cache = "timings";
  options.workspace_bytes = 1 << 20;
  const auto score = [](const std::vector<octavo::JudgedSample>& samples) {
    const auto& first = samples.at(0);
    expect(first.index >= 0 && first.inputs.contains("x"));
    return -std::abs(floats(first.expected.at("y"))[0] - floats(first.outputs.at("y"))[0]);
  };
  options.metric = octavo::Metric{.score = score, .target = -1};
  use(options.min_sqnr, options.sparsity, options.skip_padding, options.soft_precision,
      options.force_sparsity);
  const octavo::Engine engine = octavo::build("m.onnx", options);
  expect(details > 0 && steps > 0 && std::filesystem::exists("timings"));
  return engine;
}

void describe(const octavo::Engine& engine) {
  const octavo::TensorInfo& x = engine.inputs().at(0);
  expect(x.dtype == DType::kFloat32 && x.layout == "nchw" && x.range->max.at(0) == 4 && !x.quantization);
  expect(engine.outputs().at(0).shape.at(1) == octavo::Dimension{5});
  const octavo::Shapes three{{"x", {3, 3, 8, 8}}};
  expect(engine.output_shapes(three).at("y") == Extents{3, 5});
  const octavo::Description plan = engine.describe_at(three);
  expect(plan.device == "cpu" && plan.built_for == "cpu" && plan.precision == Precision::kInt8);
  expect(plan.int8_mac_share > 0.9 && plan.file_bytes == octavo::to_bytes(engine).size());
  expect(plan.timing_only.empty() && plan.accuracy->samples > 0 && plan.accuracy->sqnr_db.at("y") > 20);
  expect(plan.search->own_metric && plan.search->score_after >= plan.search->target);
  use(plan.inputs, plan.outputs, plan.folded, plan.search->score_before, plan.search->samples,
      plan.search->int8_mac_share_before, plan.search->ms_before, plan.search->ms_after);
  for (const octavo::MovedLayer& moved : plan.search->moved)
    use(moved.name, moved.nodes, moved.alone_db, moved.added_ms);
  int64_t multiply_adds = 0;
  for (const octavo::LayerInfo& layer : plan.layers) {
    multiply_adds += layer.multiply_adds;
    use(layer.name, layer.kind, layer.precision, layer.why, layer.nodes, layer.tactic, layer.outputs,
        layer.bytes, layer.links, layer.lane, layer.weight_count);
    for (const octavo::TensorInfo& input : layer.inputs)
      if (const auto& grid = input.quantization) use(input.sizes, grid->scale, grid->zero_point);
    if (const auto& s = layer.sparsity) use(s->eligible, s->chosen, s->why);
    if (const auto& w = layer.window)
      use(w->size, w->stride, w->dilation, w->pad_before, w->pad_after, w->groups, w->average);
  }
  expect(multiply_adds >= 3 * 64 * 9 * 16 * (3 + 16));
  const octavo::Roofline roofline = engine.roofline();
  expect(roofline.int8_tops > 0 && roofline.fp32_tops > 0 && roofline.gb_per_s > 0);
  use(roofline.fp16_tops, roofline.measured);
}

void run(const octavo::Engine& engine) {
  const Tensor x = pictures(2);
  octavo::Context first(engine);
  const std::vector<float> y = floats(first.run({{"x", x}}).at("y"));
  engine.save("engine");
  const octavo::LoadOptions cpu{.device = "cpu", .threads = 1, .observer = {}};
  first = octavo::Context(octavo::load("engine", cpu));
  expect(floats(first.run({{"x", x}}).at("y")) == y);

  octavo::Context context(octavo::load_from_bytes(octavo::to_bytes(engine), cpu));
  const Tensor own(DType::kFloat32, {2, 5});
  context.bind({{"x", x.shape()}}, octavo::Addresses{{"x", x.data()}}, {{"y", own.data()}});
  context.launch();
  context.launch(octavo::CudaStream{.handle = nullptr});
  context.wait();
  expect(floats(own) == y);

  octavo::NpzWriter writer("y.npz");
  context.run(*octavo::make_data({{{"x", x}}}), [&](const Batch& piece) { writer.append(piece); }, {});
  writer.commit();
  expect(floats(octavo::open_data("y.npz")->next()->at("y")) == y);
  const octavo::Preprocessing raw{.white = 255, .mean = {0}, .deviation = {1}, .bgr = true};
  expect(octavo::Preprocessing::imagenet().mean.size() == 3);
  expect(throws<octavo::InputError>([&] { octavo::open_data("y.npz", raw); }));

  Generated data;
  expect(context.stage({{"x", {3, 3, 8, 8}}}, &data).at("x").at(0) == 3);
  context.stage_inputs(context.random_inputs());
  expect(context.time(2).size() == 2 && context.time_without_copies(2).size() == 2);
  const octavo::Latency latency = context.time_with_copies(1).at(0);
  use(latency.upload, latency.compute, latency.download, latency.enqueue);
  expect(context.memory_bytes() > 0 && context.profile().size() == engine.describe().layers.size());
}

void compare(const octavo::Engine& engine, const std::string& model) {
  std::ofstream("labels") << "0\n4\n";
  const octavo::CompareOptions options{.labels = octavo::read_labels("labels"),
                                       .reference = octavo::open_data("y.npz"),
                                       .target_db = 25,
                                       .layer_samples = 1,
                                       .observer = {}};
  const auto result = octavo::compare("m.onnx", engine, *octavo::make_data({{{"x", pictures(2)}}}), options);
  const octavo::OutputComparison& y = result.outputs.at(0);
  expect(y.name == "y" && y.sqnr_db > 20 && y.against_reference_db == 200 && y.reference_db > 20);
  expect(result.device == "cpu" && result.samples == 2 && result.top1->output == "y");
  use(result.alone_samples, result.probed_samples, result.top1->fp32, result.top1->engine,
      result.top1->agreement, result.top1->reference, result.advice.text, result.advice.layer_precision,
      result.advice.output_precision, result.advice.expected_db);
  for (const octavo::LayerComparison& layer : result.layers) {
    use(layer.name, layer.kind, layer.nodes, layer.precision, layer.sqnr_db, layer.alone_db,
        layer.clipped_share);
    if (const auto& b = layer.blame)
      use(b->weights_db, b->activations_db, b->part, b->cause, b->tensor, b->range_used);
  }
  using Blame = octavo::Blame;
  use(Blame::Part::kWeights, Blame::Part::kActivations, Blame::Cause::kRounding, Blame::Cause::kClipping,
      Blame::Cause::kWideRange);
  for (const octavo::Overflow& overflow : result.overflows)
    use(overflow.layer, overflow.tensor, overflow.peak);
  const octavo::TensorHistogram& h = result.histograms.at(0);
  use(h.tensor, h.codes, h.scale, h.zero_point, h.low, h.high, h.min, h.max, h.clipped_share, h.from, h.to,
      h.shares);
  Generated data;
  expect(octavo::compare_from_bytes(model, engine, data).samples == 16);
}

void export_and_diff(const octavo::Engine& engine, const std::string& model) {
  engine.export_model("q.onnx");
  expect(octavo::describe_model("q.onnx").quantized);
  engine.export_ranges("ranges.json", {});
  octavo::BuildOptions options = on_cpu();
  options.ranges = "ranges.json";
  options.io_formats["x"] = octavo::IoFormat{.dtype = DType::kFloat16, .channels_last = true};
  expect(shape_text(octavo::build_from_bytes(model, options).inputs().at(0)) == "[N, 8, 8, 3]");

  const octavo::Difference difference = octavo::diff(
      octavo::build_from_bytes(model, on_cpu()), engine,
      {.data = std::make_shared<Generated>(), .as_built = true, .threads = 1, .seconds = 0, .observer = {}});
  expect(difference.a.precision == Precision::kFp32 && difference.b.precision == Precision::kInt8);
  expect(!difference.layers.empty() && difference.values->outputs.at(0).sqnr_db > 20);
  if (const auto& time = difference.time) use(time->a_ms, time->b_ms, time->differs);
  const octavo::ValueDiff& values = *difference.values;
  use(difference.changes, difference.same_layers, difference.notes, values.samples, values.probed_samples,
      values.first);
  for (const octavo::TensorDiff& tensor : values.layers) use(tensor.layer, tensor.tensor, tensor.max_abs);
  for (const octavo::LayerDiff& layer : difference.layers) {
    use(layer.name, layer.nodes, layer.a, layer.b, layer.time, layer.sqnr_db, layer.added_db, layer.effect);
    for (const octavo::Change& c : layer.changes)
      use(c.kind, c.subject, c.a, c.b, c.a_grid, c.b_grid, c.sqnr_db);
  }
  using enum octavo::Change::Kind;
  use(kModel, kDevice, kFormat, kPrecision, kFusion, kReformat, kScale, kWeights);
  expect(name_of(kTactic) == "tactic");
}

void warn_and_interrupt(const std::string& model) {
  octavo::BuildOptions options = on_cpu();
  options.invent_ranges = true;
  std::string told;
  octavo::warn_if_timing_only(octavo::build_from_bytes(model, options).describe().timing_only,
                              {.warning = [&](const std::string& text) { told = text; }});
  expect(!told.empty());
  struct Stop {};
  const octavo::InterruptionScope scope([] { throw Stop(); });
  expect(throws<Stop>(octavo::InterruptionScope::poll));
  expect(throws<Stop>([&] { octavo::build_from_bytes(model, on_cpu()); }));
}

void use_gpu_memory() {
  if (!octavo::why_no_gpu(0).empty())
    return expect(throws<octavo::Error>([] { octavo::allocate_on_gpu(0, 4); }));
  const std::shared_ptr<void> memory = octavo::allocate_on_gpu(0, sizeof(int));
  int sent = 7, received = 0;
  octavo::copy_with_gpu(0, memory.get(), &sent, sizeof sent);
  octavo::order_streams(0, {}, {});
  octavo::copy_with_gpu(0, &received, memory.get(), sizeof received, {});
  expect(received == sent);
}

}  // namespace

int main() {
  std::ifstream file("m.onnx", std::ios::binary);
  const std::string model(std::istreambuf_iterator<char>(file), {});
  use_tensors();
  read_the_model(model);
  const octavo::Engine engine = build_int8();
  expect(!octavo::gpu_of(engine));
  describe(engine);
  run(engine);
  compare(engine, model);
  export_and_diff(engine, model);
  warn_and_interrupt(model);
  use_gpu_memory();
  std::puts("passed");
}
