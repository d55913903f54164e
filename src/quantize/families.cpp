#include "quantize/families.h"

#include <algorithm>

#include "graph/operator.h"
#include "quantize/filters.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Source = Member::Source;

// Walks from a calibrated tensor to all that must change with it. What cannot change pins its channels.
class FamilyFinder {
 public:
  FamilyFinder(const Graph& graph, const std::vector<Group>& groups, const std::vector<Read>& reads,
               const std::set<ValueId>& fixed)
      : graph_(graph), fixed_(fixed) {
    for (const Read& read : reads) rounded_.emplace(read.value, read.reader);
    for (const Group& group : groups)
      if (group.kind == Group::Kind::kProduct) ends_product_.insert(group.nodes.back());
  }

  std::optional<Family> find(const Channels& seed) {
    if (claimed_.contains(seed.value)) return {};
    members_.clear();
    pins_.clear();
    reach(seed);
    for (size_t i = 0; i < members_.size(); ++i) {
      trace_source(i);
      trace_readers(i);
    }
    pin_bypasses();
    mark_shiftable();

    int64_t first = 0, end = 0;
    for (const Member& member : members_) {
      first = std::min(first, member.channels.first);
      end = std::max(end, member.channels.first + member.count);
    }
    Family family{members_, std::vector<bool>(end - first)};
    for (Member& member : family.members) {
      member.channels.first -= first;
      family.linear = family.linear && passes_signs(member);
    }
    for (const Channels& pin : pins_)
      for (int64_t c = std::max(pin.first, first); c < std::min(pin.first + channel_count(graph_, pin), end);
           ++c)
        family.pinned[c - first] = true;
    if (std::ranges::find(family.pinned, false) == family.pinned.end()) return {};
    return family;
  }

 private:
  Member* member_for(ValueId id) {
    const auto found =
        std::ranges::find(members_, id, [](const Member& member) { return member.channels.value; });
    return found == members_.end() ? nullptr : &*found;
  }

  void reach(const Channels& channels) {
    if (claimed_.insert(channels.value).second) {
      members_.push_back({channels, channel_count(graph_, channels)});
      return;
    }
    const Member* known = member_for(channels.value);
    if (known != nullptr && known->channels == channels) return;
    pins_.push_back(channels);
    if (known != nullptr) pins_.push_back(known->channels);
  }

  // Whether the node is a product whose weights may change, with these as its channels.
  bool absorbs(const Node& node, const Channels& channels) const {
    return has_float_filters(graph_, node) && !fixed_.contains(node.input(1)) &&
           channels.axes == std::vector{channel_axis_of(graph_, node)};
  }

  bool passes_signs(const Member& member) const {
    const NodeId id = graph_.value(member.channels.value).producer;
    // An activation that calibration saw mostly closed may yet open, and would then go the wrong way.
    if (member.source == Source::kAppended) return can_fork(member);
    if (member.source != Source::kInputs || id == kNone) return true;
    const Node& node = graph_.node(id);
    if (node.op->elementwise != nullptr) return node.is("Add") || node.is("Sub") || node.is("Mul");
    return !node.is("MaxPool") && !node.is("GlobalMaxPool");
  }

  bool is_token_channels(const Channels& channels) const {
    return channels.axes == std::vector{graph_.value(channels.value).rank() - 1};
  }

  bool is_norm(const Channels& channels) const {
    return graph_.producer(channels.value, "LayerNormalization") != nullptr && is_token_channels(channels);
  }

  static bool only_measures(const Node& node) { return node.is("Shape") || node.is("Size"); }

  bool leads_to_product(const Channels& channels, NodeId reader) const {
    const Node& node = graph_.node(reader);
    if (absorbs(node, channels)) return true;
    const std::optional<Channels> next =
        only_moves(graph_, node) ? fed(graph_, channels, reader) : std::nullopt;
    return next && std::ranges::any_of(graph_.value(next->value).readers,
                                       [&](NodeId later) { return leads_to_product(*next, later); });
  }

  bool folds_into_norm(const Channels& channels) const {
    const Value& value = graph_.value(channels.value);
    const Node& node = graph_.node(value.producer);
    const auto is_vector = [&](ValueId id) {
      const Tensor constant = graph_.constant(id);
      return constant && constant.rank() == 1 && value.shape.back() == constant.size();
    };
    return is_vector(node.input(1)) && (node.input(2) == kNone || is_vector(node.input(2))) &&
           !graph_.is_output(channels.value) && std::ranges::all_of(value.readers, [&](NodeId reader) {
             return only_measures(graph_.node(reader)) || leads_to_product(channels, reader);
           });
  }

  // Whether a layer can store the tensor as it is for some readers, and rescaled for others. A norm can, and
  // the others here need a layer for their rounding anyway.
  bool can_fork(const Member& member) const {
    const ValueId id = member.channels.value;
    const bool selected =
        graph_.is_input(id) || graph_.producer(id, "Gather") || graph_.producer(id, "Slice");
    return is_norm(member.channels) ||
           (selected && id == members_[0].channels.value && is_token_channels(member.channels));
  }

  // A clip is left out, because products have faster kernels for a clip alone.
  bool takes_a_step(const Channels& channels) const {
    const NodeId id = graph_.value(channels.value).producer;
    const Node& node = graph_.node(id);
    const auto function = node.op->elementwise ? node.op->elementwise(graph_, node) : std::nullopt;
    if (!function || function->fn == Fn::kClip || node.is("Cast")) return false;
    return is_token_channels(channels) || (lies_as_image(graph_, channels) && ends_product_.contains(id));
  }

  void trace_source(size_t index) {
    const Channels channels = members_[index].channels;
    const Value& value = graph_.value(channels.value);
    if (fixed_.contains(channels.value) || value.dtype != DType::kFloat32) pins_.push_back(channels);
    if (const std::vector<Channels> inputs = feeders(graph_, channels); !inputs.empty()) {
      for (const Channels& input : inputs) reach(input);
      return;
    }
    Member& member = members_[index];
    const Node* node = value.producer == kNone ? nullptr : &graph_.node(value.producer);
    if (node != nullptr && absorbs(*node, channels) &&
        (node->input(2) == kNone || bias_of(graph_, value.producer))) {
      member.source = Source::kWeights;
    } else if (channel_constant(graph_, channels, "Mul") ||
               (is_norm(channels) && folds_into_norm(channels))) {
      member.source = Source::kGain;
    } else if (can_fork(member) || (node != nullptr && takes_a_step(channels))) {
      member.source = Source::kAppended;
    } else {
      pins_.push_back(channels);
    }
  }

  void trace_readers(size_t index) {
    const Channels channels = members_[index].channels;
    const bool forks = members_[index].source == Source::kAppended && can_fork(members_[index]);
    bool pinned = graph_.is_output(channels.value) && !forks;
    for (const NodeId reader : graph_.value(channels.value).readers) {
      const Node& node = graph_.node(reader);
      if (std::ranges::count(members_[index].takers, reader) > 0) continue;
      const std::optional<Channels> next = fed(graph_, channels, reader);
      if (forks && !leads_to_product(channels, reader)) {
        pinned = pinned || rounded_.contains({channels.value, reader});  // It would share the grid.
        continue;
      }
      members_[index].takers.push_back(reader);
      if (next) reach(*next);
      pinned = pinned || !(next || absorbs(node, channels) || only_measures(node));
    }
    if (pinned) pins_.push_back(channels);
  }

  // A member may count on factors from a tensor that has forked, and that it reads as it was.
  void pin_bypasses() {
    for (const Member& member : members_) {
      for (const Channels& input : feeders(graph_, member.channels)) {
        const Member* source = member_for(input.value);
        if (source && std::ranges::count(source->takers, graph_.value(member.channels.value).producer) == 0)
          pins_.push_back(input);
      }
    }
  }

  // Padding stands for zero, whatever the shift.
  bool takes_shift(NodeId reader) const {
    const Node& node = graph_.node(reader);
    return has_float_filters(graph_, node) && bias_of(graph_, reader) && !pads(graph_, node);
  }

  // A shift goes no further than from a constant that is added anyway, through views, into biases.
  void mark_shiftable() {
    Member* top = members_.data();
    while (top != nullptr && top->source == Source::kInputs) {
      const NodeId producer = graph_.value(top->channels.value).producer;
      if (producer == kNone) return;
      const Node& node = graph_.node(producer);
      if (!only_rearranges(node) && !node.is("Gather")) break;
      top = member_for(node.input(0));
    }
    if (top == nullptr || !pins_.empty()) return;
    const NodeId producer = graph_.value(top->channels.value).producer;
    const bool adds = top->source == Source::kAppended ? can_fork(*top)
                      : top->source == Source::kInputs
                          ? channel_constant(graph_, top->channels, "Add").has_value()
                          : graph_.node(producer).input(2) != kNone;
    if (!adds) return;
    std::vector<Member*> shifted{top};
    for (size_t i = 0; i < shifted.size(); ++i) {
      for (const NodeId reader : shifted[i]->takers) {
        const Node& node = graph_.node(reader);
        if (only_measures(node) || takes_shift(reader)) continue;
        if (!only_rearranges(node) && !node.is("Gather")) return;
        shifted.push_back(member_for(node.output()));
      }
    }
    for (Member* member : shifted) member->shiftable = true;
  }

  const Graph& graph_;
  const std::set<ValueId>& fixed_;
  std::set<std::pair<ValueId, NodeId>> rounded_;
  std::set<NodeId> ends_product_;
  std::set<ValueId> claimed_;
  std::vector<Member> members_;  // Of the family that is being found.
  std::vector<Channels> pins_;
};

}  // namespace

std::vector<float> Family::factors_of(const Member& member) const {
  const auto first = factors.begin() + member.channels.first;
  return {first, first + member.count};
}

std::vector<float> Family::shifts_of(const Member& member) const {
  return member.shiftable ? shifts : std::vector<float>{};
}

std::vector<Family> find_families(const Graph& graph, const std::vector<Group>& groups,
                                  const std::vector<Read>& reads, const Observations& observations,
                                  const std::set<ValueId>& fixed) {
  FamilyFinder finder(graph, groups, reads, fixed);
  std::vector<Family> families;
  for (const auto& [id, observed] : observations) {
    if (observed.channel_axis == kNone) continue;
    if (std::optional<Family> family = finder.find({id, {observed.channel_axis}}))
      families.push_back(std::move(*family));
  }
  return families;
}

}  // namespace octavo
