#include "plan/chain.h"

#include "base/text.h"
#include "plan/strides.h"

namespace octavo {
namespace {

int place_among(std::vector<Operand>& inputs, const Operand& input) {
  const auto found = std::ranges::find_if(inputs, [&](const Operand& known) {
    return known.storage != kNone && known.shape == input.shape && same_place(known, input) &&
           known.dtype == input.dtype;
  });
  if (found == inputs.end()) {
    inputs.push_back(input);
    return static_cast<int>(inputs.size()) - 1;
  }
  found->last_use = false;
  return static_cast<int>(found - inputs.begin());
}

// Whether the view reads nothing but what `written` holds. The parts of a Concat share a storage, and do not.
bool lies_within(const Operand& view, const Operand& written) {
  if (view.dtype != written.dtype || !(view.offset - written.offset).is_constant()) return false;
  if (view.offset == written.offset && view.shape == written.shape && view.strides == written.strides)
    return true;
  // Otherwise `written` must leave no gaps, and the view must run forwards and end inside it.
  if (!std::ranges::all_of(view.strides, &Dim::never_negative)) return false;
  const auto reach = [](const Operand& operand) {
    Dim last = operand.offset;
    for (size_t axis = 0; axis < operand.shape.size(); ++axis)
      last = last + (operand.shape[axis] - 1) * operand.strides[axis];
    return last;
  };
  const Dim spare = reach(written) - reach(view);
  return reach(written) - written.offset + 1 == product(written.shape) &&
         (view.offset - written.offset).value() >= 0 && spare.is_constant() && spare.value() >= 0;
}

}  // namespace

std::optional<Layer> make_chain(std::vector<Layer> links,
                                const std::function<bool(size_t link, size_t output)>& needed) {
  Layer whole{.precision = links[0].precision, .why = links[0].why, .stage = links[0].stage};
  Chain chain;
  std::map<int, Chain::Feed> writers;  // By storage.
  std::set<std::pair<int, int>> read;
  for (int link = 0; link < std::ssize(links); ++link) {
    std::vector<Chain::Feed>& feeds = chain.feeds.emplace_back();
    for (const Operand& input : links[link].inputs) {
      const auto writer = writers.find(input.storage);
      if (writer == writers.end()) {
        feeds.push_back({.input = place_among(whole.inputs, input)});
        continue;
      }
      Chain::Feed& feed = feeds.emplace_back(writer->second);
      const Operand& written = links[feed.link].outputs[feed.output];
      if (!lies_within(input, written)) return {};
      feed.offset = (input.offset - written.offset).value();
      read.emplace(feed.link, feed.output);
    }
    for (int output = 0; output < std::ssize(links[link].outputs); ++output)
      if (const int storage = links[link].outputs[output].storage; storage != kNone)
        writers[storage] = {.link = link, .output = output};
  }

  // A sampler, which alone copies something onto itself, follows the last link of the run.
  const Layer& back = links.back();
  const bool samples = back.as<Map>() != nullptr && back.steps.empty() && back.inputs[0].storage != kNone &&
                       same_place(back.inputs[0], back.outputs[0]);
  std::vector<std::string> names;
  for (int link = 0; link < std::ssize(links); ++link) {
    std::vector<int>& stores = chain.stores.emplace_back();
    bool passes_on = link + (samples ? 2 : 1) >= std::ssize(links);
    for (int output = 0; output < std::ssize(links[link].outputs); ++output) {
      const bool passed = read.contains({link, output}), stored = !passed || needed(link, output);
      passes_on = passes_on || passed;
      stores.push_back(stored ? static_cast<int>(whole.outputs.size()) : kNone);
      if (stored) whole.outputs.push_back(links[link].outputs[output]);
    }
    if (!passes_on) return {};
    names.push_back(links[link].name);
    for (const std::string& node : links[link].nodes)
      if (std::ranges::count(whole.nodes, node) == 0) whole.nodes.push_back(node);
  }
  whole.name = join(names, " > ");
  chain.links = std::move(links);
  whole.main = std::move(chain);
  return whole;
}

std::vector<const Layer*> without_chains(std::span<const Layer> layers) {
  std::vector<const Layer*> single;
  for (const Layer& layer : layers) {
    const auto* chain = layer.as<Chain>();
    for (const Layer& link : chain != nullptr ? std::span(chain->links) : std::span(&layer, 1))
      single.push_back(&link);
  }
  return single;
}

}  // namespace octavo
