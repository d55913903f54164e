#include "backends/cuda/bottleneck/family.h"

#include <algorithm>

#include "backends/cuda/bottleneck/source.h"
#include "backends/cuda/bottleneck/weights.h"
#include "backends/cuda/hopper/arguments.h"
#include "backends/cuda/hopper/kernel.h"
#include "base/text.h"

namespace octavo::cuda {
namespace bottleneck {
namespace {

class ChainKernel : public CudaKernel {
 public:
  ChainKernel(const Pattern& pattern, const Tactic& tactic, Function function, const Device& device)
      : pattern_(pattern),
        teams_(tactic.teams),
        layout_(layout_of(pattern, tactic, device.chip())),
        function_(std::move(function)),
        constants_(device.upload(pack_constants(pattern))) {
    const Pieces pieces = pieces_of(pattern);
    fixed_.weights = static_cast<const char*>(constants_.get());
    fixed_.columns = fixed_.weights + size_t{1} * pieces.count * pieces.bytes;
    for (const Role role : kAllRoles) {
      if (!pattern.has(role)) continue;
      const Layer& link = pattern.link(role);
      fixed_.links[role] = {.zero_point = link.inputs[0].zero_point,
                            .quantizer = quantizer_of(link.outputs[0]),
                            .constants = steps_of(link).constants};
    }
    const std::vector<Operand>& inputs = pattern.link(kExpand).inputs;
    if (inputs.size() > 1) fixed_.residual_zero = static_cast<float>(inputs[1].zero_point);
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Image image = image_in(view_of(pattern_.link(kExpand).outputs[0], *call.bindings));
    for (const View& input : call.inputs)
      hopper::check_pixels(pattern_.layer, input, image_in(input).pixels());
    ChainParams params = fixed_;
    params.width = Divisor::of(image.width), params.height = Divisor::of(image.height);
    params.pixels = static_cast<int>(image.pixels());
    const int tiles = divide_up(params.pixels, kBlock),
              blocks = std::min(tiles, stream.chip().multiprocessors);
    // A residual is as a rule the largest tensor that may still be in L2.
    const bool reverse = stream.take_reverse_turn(call, call.inputs[std::max(pattern_.residual, 0)]);
    params.first_tile = reverse ? (tiles - 1) * kBlock : 0;
    params.block_step = reverse ? -kBlock : kBlock;
    params.team_step = blocks * params.block_step;
    for (const Role role : kAllRoles) {
      if (!pattern_.has(role)) continue;
      if (const int input = pattern_.input(role); input != kNone)
        params.links[role].input = input_rows(call, input);
      if (const int output = pattern_.output(role); output != kNone)
        params.links[role].output = rows_of(call.outputs[output]);
    }
    params.links[kExpand].output.pitch /= pattern_.sample[1];
    if (pattern_.residual != kNone) params.residual = input_rows(call, pattern_.residual);
    if (pattern_.has(kHead)) map_patches(params);
    if (pattern_.has(kShortcut)) {
      const Image source = image_in(call.inputs[pattern_.input(kShortcut)]);
      params.source_width = static_cast<int>(source.width),
      params.source_height = static_cast<int>(source.height);
    }
    stream.launch(function_, {.grid = {blocks, 1, 1}, .threads = 128 * teams_, .shared_bytes = layout_.bytes},
                  params);
  }

 private:
  Image image_in(const View& view) const { return image_of(pattern_.link(kExpand), view); }

  Rows rows_of(const View& view) const {
    const Image image = image_in(view);
    if (image.batch * view.strides[0] / 16 > UINT32_MAX)
      refuse(fmt::format("layer {} has a tensor of {}, which is too large for the GPU's kernels",
                         quote(pattern_.layer.name), shape_text(view.shape)),
             "give it a smaller batch");
    return {static_cast<char*>(view.data), static_cast<int>(image.pitch / 16),
            static_cast<int>(image.channels)};
  }

  Rows input_rows(const Call& call, int input) const {
    Rows rows = rows_of(call.inputs[input]);
    // Lines that an output overwrites are the ones to keep.
    rows.last_use = pattern_.layer.inputs[input].last_use &&
                    std::ranges::count(call.outputs, call.inputs[input].data, &View::data) == 0;
    return rows;
  }

  void map_patches(ChainParams& params) const {
    const Rows& input = params.links[kHead].input;
    const PatchShape& patch = layout_.patch;
    const uint64_t extents[] = {static_cast<uint64_t>(input.channels), static_cast<uint64_t>(params.pixels)};
    const uint64_t pitch = uint64_t{16} * input.pitch;
    const uint32_t box[] = {static_cast<uint32_t>(patch.row_bytes), static_cast<uint32_t>(patch.copied_rows)};
    const uint32_t steps[] = {1, 1};
    driver().encode_tiled(&params.patches, MapType::kUInt8, 2, input.data, extents, &pitch, box, steps,
                          MapInterleave::kNone, hopper::swizzle_of(patch.row_bytes), MapPromotion::k128,
                          MapFill::kZero);
  }

  const Pattern pattern_;
  const int teams_;
  const SharedLayout layout_;
  const Function function_;
  const std::shared_ptr<void> constants_;
  ChainParams fixed_{};  // What is the same in every call.
};

std::optional<Pattern> match_on(const Layer& layer, const Chip& chip) {
  return chip.architecture == 90 ? match(layer) : std::nullopt;
}

std::pair<Pattern, Tactic> resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  const std::optional<Pattern> pattern = match_on(layer, chip);
  if (!pattern) refuse_tactic(layer, name);
  return {*pattern, find_tactic(layer, name, valid_tactics(*pattern, chip))};
}

class BottleneckFamily : public Family {
 public:
  std::string_view name() const override { return "bottleneck"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    const std::optional<Pattern> pattern = match_on(layer, chip);
    if (!pattern) return {};
    const Layer& expand = pattern->link(kExpand);
    const int64_t pixels = image_of(expand, view_of(expand.outputs[0], typical)).pixels();
    return names_of(promising_tactics(*pattern, pixels, chip));
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const auto [pattern, tactic] = resolve(layer, name, chip);
    return {source_of(pattern, tactic, chip)};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const auto [pattern, tactic] = resolve(layer, name, device.chip());
    return std::make_unique<ChainKernel>(pattern, tactic, std::move(functions[0]), device);
  }
};

}  // namespace
}  // namespace bottleneck

const Family& bottleneck_family() {
  static const bottleneck::BottleneckFamily family;
  return family;
}

}  // namespace octavo::cuda
