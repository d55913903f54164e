#include "quantize/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/files.h"
#include "base/heap.h"
#include "base/text.h"
#include "plan/node_kinds.h"
#include "quantize/aids.h"
#include "quantize/bodies.h"
#include "quantize/given.h"
#include "quantize/listed.h"
#include "quantize/remove.h"
#include "quantize/tensor_histogram.h"
#include "quantize/weights.h"
#include "quantize/zero_inputs.h"
#include "rewrite/rule.h"
#include "runtime/steering.h"

namespace octavo {
namespace {

class Quantizer {
 public:
  Quantizer(Graph& graph, const QuantizeOptions& options, const Observer& observer)
      : graph_(graph),
        options_(options),
        observer_(observer),
        rules_{parse_calibrator(options.calibrator), options.symmetric, options.threads} {}

  void take_ranges() {
    RangesFile file;
    if (!options_.ranges.empty())
      file = parse_ranges(read_file(options_.ranges, "ranges file").bytes, options_.ranges.string());
    if (options_.as_read) restore_listed(graph_, *options_.as_read, file, options_.symmetric, observer_);
    given_ = match_ranges(graph_, options_.as_read ? *options_.as_read : graph_, file, options_.symmetric,
                          observer_);
    if (options_.invent_ranges) invent_ranges();
    listed_ = round_as_listed(graph_, file, options_.symmetric, observer_);
    if (!file.readers.empty()) {
      // Such a file says where all of its roundings are, so nothing is carried to other tensors.
      std::set<ValueId> named;
      for (const auto& entry : file.entries) named.insert(graph_.find_value(entry.first));
      std::erase_if(given_.tensors, [&](const auto& entry) {
        return !entry.second.from_model && !named.contains(entry.first);
      });
    }
    unrounded_ = remove_constrained(graph_, observer_);
    if (automatic()) give_biases();
    groups_ = rounding_groups(graph_);
    for (const auto& [name, dtype] : options_.io_types)
      if (const ValueId id = graph_.find_value(name); id != kNone && is_8bit(dtype)) rules_.ports[id] = dtype;
  }

  // Observes what would be rounded if every range turned out usable.
  void calibrate(const std::shared_ptr<Backend>& backend, BodySamples& bodies) {
    std::set<ValueId> wanted;
    const Placement placement = place();
    for (const Read& read : placement.reads)
      if (!read.copies && !given_.tensors.contains(read.value)) wanted.insert(read.value);
    if (wanted.empty() && !bodies.has_bodies()) return;
    const SteeringScope watching({.watch = std::bind_front(&BodySamples::offer, &bodies)});
    calibration_ = observe(graph_, wanted, possible_zeros(graph_),
                           automatic() ? placement.int8_products : std::vector<NodeId>{}, rules_.calibrator,
                           options_, backend, observer_);
    ZeroInputs zeros = find_zero_inputs(graph_, observations_, observer_);
    rules_.unsure_of_sign = std::move(zeros.downstream);
    zero_parts_ = std::move(zeros.holders);
    std::erase_if(observations_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  }

  Rescalings round() {
    Placement placement = place();
    std::optional<Aids> aids;
    if (automatic())
      aids.emplace(graph_, groups_, placement, calibration_, rules_, fixed(placement), observer_);
    const auto values_of = [&](ValueId id) {
      return aids ? aids->expected(id) : observations_.at(id).histogram.distribution();
    };
    Grids grids = calibrated_grids(graph_, placement.reads, observations_, values_of, rules_);
    for (const auto& [id, range] : given_.tensors)
      if (range.fault.empty())
        grids[id] = rules_.ports.contains(id) ? with_type(range.grid, rules_.ports[id]) : range.grid;
    if (aids) aids->spare_hopeless(placement, grids);
    explain(placement);
    std::vector<WeightJob> jobs;
    for (const NodeId id : placement.int8_products) {
      if (!graph_.constant(graph_.node(id).input(1))) continue;
      if (const auto given = given_.weights.find(id); given != given_.weights.end()) {
        jobs.push_back({id, given->second});
      } else {
        jobs.push_back({id, {}, aids ? aids->seen_input(id, grids) : std::nullopt});
      }
    }
    Rescalings rescalings = aids ? aids->equalize(placement.reads, grids) : Rescalings{};
    if (options_.unrounded != nullptr) *options_.unrounded = graph_;
    const std::vector<Read> reads = settle_copies(graph_, placement.reads, grids);
    insert_roundings(graph_, reads, grids);
    if (options_.histograms != nullptr) keep_histograms(aids, rescalings);
    quantize_weights(graph_, jobs, options_.threads);
    return rescalings;
  }

 private:
  bool automatic() const {
    return options_.data != nullptr && rules_.calibrator.kind == Calibrator::Kind::kAuto;
  }

  void invent_ranges() {
    constexpr double kAmax = 4;
    for (ValueId id = 0; id < graph_.value_count(); ++id)
      if (const Value& value = graph_.value(id); value.dtype == DType::kFloat32 && !value.constant)
        given_.tensors.emplace(id, GivenRange{grid_for({-kAmax, kAmax}, Freedom::kNone)});
  }

  void keep_histograms(const std::optional<Aids>& aids, const Rescalings& rescalings) const {
    for (const NodeId id : graph_.order()) {
      const Node& node = graph_.node(id);
      if (!node.is("QuantizeLinear")) continue;
      ValueId seen = node.input(0);
      if (const auto added = rescalings.find(graph_.value(seen).name);
          added != rescalings.end() && !observations_.contains(seen))
        seen = graph_.find_value(added->second.model_tensor);
      if (!observations_.contains(seen)) continue;
      const std::vector<Histogram::Bin> bins =
          aids ? aids->rescaled_bins(seen) : observations_.at(seen).histogram.bins();
      if (auto histogram = tensor_histogram(graph_, node, bins))
        options_.histograms->push_back(std::move(*histogram));
    }
  }

  // Shifts and corrections need a place. This replaces nodes, so what the user has given something for is
  // left.
  void give_biases() {
    for (const NodeId id : graph_.order()) {
      const Node& node = graph_.node(id);
      if (has_float_filters(graph_, node) && !is_pinned_to_float(node) && !given_.weights.contains(id) &&
          !given_.tensors.contains(node.input(0)) && !given_.tensors.contains(node.output()) &&
          !listed_.contains(node.output()) && !unrounded_.contains(node.output()) &&
          graph_.producer(node.input(0), "DequantizeLinear") == nullptr)
        give_bias(graph_, id);
    }
  }

  std::string tensor_obstacle(ValueId id) const {
    const auto say = [&](std::string_view source, const std::string& fault) {
      return fault.empty()
                 ? fault
                 : fmt::format("the range of {} {} {}", quote(graph_.value(id).name), fault, source);
    };
    if (unrounded_.contains(id)) return unrounded_.at(id);
    if (listed_.contains(id)) return say("in the ranges file", "is for other readers");
    if (const auto given = given_.tensors.find(id); given != given_.tensors.end())
      return say("in the ranges file", given->second.fault);
    if (options_.data == nullptr) return say("from the ranges file", "is missing");
    if (const auto part = zero_parts_.find(id); part != zero_parts_.end()) {
      return fmt::format("{} holds {}, whose range is zero in calibration", quote(graph_.value(id).name),
                         quote(graph_.value(part->second).name));
    }
    const auto seen = observations_.find(id);
    return seen == observations_.end() ? ""
                                       : say("in calibration", range_fault(seen->second.histogram.range()));
  }

  std::string weight_obstacle(NodeId id) const {
    const Node& node = graph_.node(id);
    if (unrounded_.contains(node.input(1))) return unrounded_.at(node.input(1));
    const Tensor weights = graph_.constant(node.input(1));
    const std::vector<double> own = channel_amax(weights, output_channel_axis(node, weights.rank()));
    if (std::isinf(std::ranges::max(own))) return "its weights are not all finite";
    const auto given = given_.weights.find(id);
    for (size_t k = 0; given != given_.weights.end() && k < own.size(); ++k) {
      const double amax = given->second[k];
      const std::string fault = range_fault({-amax, amax});
      if (!fault.empty() && !(amax >= 0 && amax < 1 && own[k] <= amax))
        return fmt::format("the range of its weights' channel {} {} in the ranges file", k, fault);
    }
    return "";
  }

  Placement place() const {
    const Obstacles obstacles{[&](ValueId id) { return tensor_obstacle(id); },
                              [&](NodeId id) { return weight_obstacle(id); }};
    return place_roundings(graph_, groups_, obstacles, rules_.ports);
  }

  std::string why_int8(ValueId input) const {
    if (options_.invent_ranges) return "its input has an invented range";
    if (observations_.contains(input))
      return fmt::format("its input is calibrated ({})", options_.calibrator);
    const auto given = given_.tensors.find(input);
    const bool from_file = given != given_.tensors.end() ? !given->second.from_model : !listed_.empty();
    return from_file ? "its input has a range in the ranges file" : "its input is quantized in the model";
  }

  void explain(const Placement& placement) {
    for (const auto& [id, why] : placement.why_float) {
      const Node& node = graph_.node(id);
      if (node.notes.precision == Precision::kInt8) {
        refuse(fmt::format("{} is constrained to int8, but {}", node.label(), why),
               "give it a range with --ranges or data with --calib, or drop the constraint");
      }
      graph_.notes(id).why = why;
      detail(observer_, fmt::format("{} stays float: {}", node.label(), why));
    }
    for (const NodeId id : placement.int8_products) graph_.notes(id).why = why_int8(graph_.node(id).input(0));
  }

  // What equalization must leave alone: whatever the user has given a range or a constraint for, and
  // channels that may be weak only because an input was all zeros.
  std::set<ValueId> fixed(const Placement& placement) const {
    std::set<ValueId> ids = rules_.unsure_of_sign;
    for (const auto& entry : given_.tensors) ids.insert(entry.first);
    for (const auto& entry : rules_.ports) ids.insert(entry.first);
    for (const auto& entry : given_.weights) ids.insert(graph_.node(entry.first).input(1));
    for (const auto& entry : placement.why_float) ids.insert(graph_.node(entry.first).input(1));
    return ids;
  }

  Graph& graph_;
  const QuantizeOptions& options_;
  const Observer& observer_;
  GridRules rules_;
  GivenRanges given_;
  std::set<ValueId> listed_;                  // The ranges file has said who reads these rounded.
  std::map<ValueId, std::string> unrounded_;  // By constraints on Q and DQ nodes, with the reasons.
  std::map<ValueId, ValueId> zero_parts_;     // As ZeroInputs::holders.
  std::vector<Group> groups_;
  Calibration calibration_;
  Observations& observations_ = calibration_.tensors;
};

}  // namespace

void check_calibrator(const std::string& calibrator) { parse_calibrator(calibrator); }

Rescalings quantize_graph(Graph& graph, const QuantizeOptions& options,
                          const std::shared_ptr<Backend>& backend, const Observer& observer) {
  if (options.data == nullptr && options.ranges.empty() && !options.invent_ranges) {
    if (!has_quantized_nodes(graph))
      refuse("INT8 needs ranges, and the model has no quantized nodes", "give --calib DATA or --ranges FILE");
    remove_quantization(graph, false, observer);
    return {};
  }
  Rescalings rescalings;
  BodySamples bodies(graph);
  {
    Quantizer quantizer(graph, options, observer);
    quantizer.take_ranges();
    if (options.data != nullptr) quantizer.calibrate(backend, bodies);
    rescalings = quantizer.round();
  }
  bodies.quantize_bodies(graph, options, backend, observer);
  release_free_memory();
  return rescalings;
}

}  // namespace octavo
