#include "backends/cuda/qkv/cases.h"

#include <random>

#include "plan/chain.h"
#include "support/pruning.h"

namespace octavo::testing {
namespace {

constexpr int kInnerStorage = 1;

size_t bytes_of(const View& view) {
  int64_t span = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) span += (view.shape[axis] - 1) * view.strides[axis];
  return span * size_of(view.dtype);
}

// The values repeat, since tests are not optimized, but with a period that suits no tile.
void fill_randomly(std::vector<uint8_t>& bytes, DType dtype, std::mt19937& random) {
  constexpr size_t kCycle = 4 * 50021;
  std::normal_distribution<float> normal;
  Tensor values(DType::kFloat32, {static_cast<int64_t>(std::min(bytes.size(), kCycle) / size_of(dtype))});
  for (float& value : values.values<float>())
    value = is_float(dtype) ? normal(random) : static_cast<float>(random() % 256);
  const Tensor cycle = cast(values, is_float(dtype) ? dtype : DType::kUInt8);
  for (size_t at = 0; at < bytes.size(); at += kCycle)
    std::copy_n(static_cast<const uint8_t*>(cycle.data()), std::min(kCycle, bytes.size() - at), &bytes[at]);
}

}  // namespace

std::vector<Layer> make_qkv_links(const QkvSpec& spec, const Backend& backend) {
  const AttentionSpec& sizes = spec.attention;
  const Dim batch = Dim::symbol("batch"),
            tokens = spec.free_length ? Dim::symbol("queries") : Dim(sizes.queries);
  const int filters = (sizes.heads + 2 * sizes.groups) * sizes.depth;
  Layer product = make_product({.channels = spec.channels,
                                .filters = filters,
                                .matrix = true,
                                .runtime_zero_point = spec.runtime_zero_point,
                                .input = spec.input,
                                .outputs = {{DType::kFloat16}}},
                               backend);
  if (spec.sparse) prune(std::get<Product>(product.main));
  const Dim outer = spec.tokens_outermost ? tokens : batch, inner = spec.tokens_outermost ? batch : tokens;
  product.inputs[0] = make_image({outer, inner, spec.channels}, spec.input, backend, true);
  product.outputs[0] = make_image({outer, inner, filters}, {DType::kFloat16}, backend, true);
  product.outputs[0].storage = kInnerStorage;
  if (spec.steps) {
    const int scaled = add_apply(product, Fn::kMul, {0, add_load(product, make_channel_vector(product))});
    add_apply(product, Fn::kClip, {scaled}, -1.5f, 2);
  }

  Layer attention = make_attention_case("", sizes, backend).layer;
  const Shape& rows = product.outputs[0].strides;
  int first = 0;
  for (int index = 0; index < 3; ++index) {
    Operand& part = attention.inputs[index];
    const int heads = index == 0 ? sizes.heads : sizes.groups;
    part.shape[2] = tokens;
    part.strides = {rows[spec.tokens_outermost], (spec.interleaved ? 3 : 1) * sizes.depth,
                    rows[!spec.tokens_outermost], 1};
    part.storage = kInnerStorage;
    part.offset = first;
    first += (spec.interleaved ? 1 : heads) * sizes.depth;
  }
  for (Operand& output : attention.outputs) {
    output.shape[2] = tokens;
    output.strides[0] = tokens * output.strides[2];
  }
  return {product, attention};
}

KernelCase make_qkv_case(const QkvSpec& spec, const Backend& backend) {
  KernelCase made = make_attention_case("", spec.attention, backend);
  made.layer = make_chain(make_qkv_links(spec, backend), [](size_t, size_t) { return false; }).value();
  if (auto mask = made.trial.given.extract(3)) {
    mask.key() = made.layer.as<Chain>()->feeds[1][3].input;
    made.trial.given.insert(std::move(mask));
  }
  return made;
}

QkvTensors::QkvTensors(const KernelCase& given, Backend& backend, Queue& queue)
    : given_(given), backend_(backend), queue_(queue) {
  std::mt19937 random(given.trial.seed);
  for (const Operand& operand : given.layer.inputs) {
    const auto values = given.trial.given.find(static_cast<int>(inputs_.size()));
    const View& view = inputs_.emplace_back(allocate(operand));
    std::vector<uint8_t> bytes(bytes_of(view));
    if (values == given.trial.given.end())
      fill_randomly(bytes, view.dtype, random);
    else
      copy(view_of(values->second), {bytes.data(), view.dtype, view.shape, view.strides});
    queue.upload(view.data, bytes.data(), bytes.size());
  }
  for (const Operand& operand : given.layer.outputs) outputs_.push_back(allocate(operand));
  inner_ = allocate(given.layer.as<Chain>()->links[0].outputs[0]);
}

View QkvTensors::allocate(const Operand& operand) {
  View view = view_of(operand, given_.trial.typical);
  view.data = memory_.emplace_back(backend_.allocate(bytes_of(view) + kSlackBytes)).get();
  return view;
}

Call QkvTensors::chain_call(const Kernel& kernel) const {
  check(kernel.workspace_bytes(inputs_, outputs_) <= bytes_of(inner_) + kSlackBytes,
        "the workspace is too large");
  return {.kernel = &kernel,
          .inputs = inputs_,
          .outputs = outputs_,
          .workspace = inner_.data,
          .bindings = &given_.trial.typical};
}

Call QkvTensors::link_call(size_t link, const Kernel& kernel) const {
  const Chain& chain = *given_.layer.as<Chain>();
  Call call{.kernel = &kernel, .outputs = link == 0 ? std::vector{inner_} : outputs_};
  for (const Chain::Feed& feed : chain.feeds[link]) {
    View view = view_of(chain.links[link].inputs[call.inputs.size()], given_.trial.typical);
    view.data = feed.link == kNone ? inputs_[feed.input].data : static_cast<Half*>(inner_.data) + feed.offset;
    call.inputs.push_back(view);
  }
  return call;
}

std::vector<uint8_t> QkvTensors::run(std::span<const Call> calls) const {
  for (const View& view : outputs_)
    queue_.upload(view.data, std::vector<uint8_t>(bytes_of(view), 0x55).data(), bytes_of(view));
  const auto sequence = queue_.record(calls);
  sequence->launch();
  std::vector<uint8_t> bytes;
  for (const View& view : outputs_) {
    bytes.resize(bytes.size() + bytes_of(view));
    queue_.download(&bytes[bytes.size() - bytes_of(view)], view.data, bytes_of(view));
  }
  return bytes;
}

}  // namespace octavo::testing
