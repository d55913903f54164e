#include "runtime/roofline.h"

#include "plan/strides.h"
#include "plan/traffic.h"

namespace octavo {
namespace {

Operand matrix_of(DType dtype, int64_t rows, int64_t columns) {
  const Shape shape{rows, columns};
  return {.dtype = dtype,
          .shape = shape,
          .strides = strides_for(shape, row_major(2)),
          .quantized = is_8bit(dtype)};
}

// On zeros, which are the best case for any kernel whose speed depends on the values.
double least_seconds(const Layer& layer, Backend& backend) {
  constexpr int kRuns = 8;
  const std::unique_ptr<Queue> queue = backend.make_queue();
  std::vector<std::shared_ptr<void>> memory;
  const auto zeros = [&](size_t bytes) {
    queue->upload(memory.emplace_back(backend.allocate(bytes + kSlackBytes)).get(),
                  std::vector<char>(bytes).data(), bytes);
    return memory.back().get();
  };
  const auto place = [&](const Operand& operand) {
    View view = view_of(operand, {});
    view.data = zeros(element_count(view.shape) * size_of(view.dtype));
    return view;
  };
  Call call{.inputs = {place(layer.inputs[0])}, .outputs = {place(layer.outputs[0])}};
  double least = INFINITY;
  for (const std::string& tactic : backend.candidates(layer, {}).tactics) {
    const std::unique_ptr<Kernel> kernel = backend.prepare(layer, tactic);
    call.kernel = kernel.get();
    call.workspace = zeros(kernel->workspace_bytes(call.inputs, call.outputs) + 1);
    const std::unique_ptr<Sequence> sequence = queue->record({&call, 1});
    least = std::min(least, std::ranges::min(queue->time([&] { sequence->launch(); }, kRuns)));
  }
  return least / 1e3;
}

double product_tops(Precision precision, Backend& backend) {
  constexpr int64_t kRows = 1536, kDepth = 512, kFilters = 384;
  const bool int8 = precision == Precision::kInt8;
  Product product{.matrix = true, .bias = std::vector<float>(kFilters)};
  product.weights = Tensor(int8 ? DType::kInt8 : DType::kFloat32, {kFilters, 1, 1, kDepth});
  std::fill_n(static_cast<char*>(product.weights.data()), product.weights.bytes(), int8 ? 1 : 0);
  if (int8) product.scale.assign(kFilters, 1);
  const DType dtype = int8 ? DType::kUInt8 : DType::kFloat32;
  const Layer layer{.precision = precision,
                    .main = std::move(product),
                    .inputs = {matrix_of(dtype, kRows, kDepth)},
                    .outputs = {matrix_of(dtype, kRows, kFilters)}};
  return 2 * static_cast<double>(multiply_adds(layer, {})) / least_seconds(layer, backend) / 1e12;
}

double copy_gb_per_s(Backend& backend) {
  const Operand large = matrix_of(DType::kFloat32, 8192, 4096);
  const Layer layer{.inputs = {large}, .outputs = {large}};
  return static_cast<double>(bytes_moved(layer, {})) / least_seconds(layer, backend) / 1e9;
}

}  // namespace

Roofline roofline_of(Backend& backend) {
  if (const std::optional<Roofline> rated = backend.rated_roofline()) return *rated;
  const double fp32 = product_tops(Precision::kFp32, backend);
  return {product_tops(Precision::kInt8, backend), fp32, fp32, copy_gb_per_s(backend), /*measured=*/true};
}

}  // namespace octavo
