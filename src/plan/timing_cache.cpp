#include "plan/timing_cache.h"

#include "base/files.h"
#include "base/text.h"
#include "plan/bodies.h"
#include "plan/candidates.h"
#include "plan/fusion.h"
#include "plan/lanes.h"
#include "plan/packed_call.h"
#include "plan/siblings.h"

namespace octavo {
namespace {

std::string text_of(const Window2D& w) {
  std::string text;
  for (const auto& pair : {w.size, w.stride, w.dilation, w.pad_before, w.pad_after})
    text += fmt::format(" {},{}", pair[0], pair[1]);
  return text;
}

std::string text_of(const Operand& operand, const Bindings& typical) {
  return fmt::format(" {}:{}/{}{}", name_of(operand.dtype), shape_text(evaluate(operand.shape, typical)),
                     shape_text(evaluate(operand.strides, typical)), operand.zero_point != 0 ? "z" : "");
}

std::string text_of(const Layer& layer, const Bindings& typical) {
  // One cache then gives a model the same tactics, and so the same bits, whether or not it skips padding.
  if (layer.starts != kNone && layer.as<Packing>() == nullptr) return text_of(without_starts(layer), typical);
  std::string text = fmt::format(" {} {}", kind_of(layer), name_of(layer.precision));
  if (const auto* chain = layer.as<Chain>()) {
    for (const Layer& link : chain->links) text += text_of(link, typical);
  } else if (const auto* product = layer.as<Product>()) {
    text += fmt::format("{} g{} {}{}", text_of(product->window), product->groups,
                        product->weight_zero.empty() ? "" : "wz",
                        product->packed ? name_of(product->packed->dtype) : "");
  } else if (const auto* pool = layer.as<Pool>()) {
    text += fmt::format("{} {}", text_of(pool->window), pool->average ? "average" : "max");
  } else if (const auto* row = layer.as<Row>()) {
    text += fmt::format(" {}{}", static_cast<int>(row->kind),
                        shape_text(Extents(row->axes.begin(), row->axes.end())));
  } else if (const auto* attention = layer.as<Attention>()) {
    text += fmt::format(" {}{}", static_cast<int>(attention->causal), attention->probabilities ? "q" : "");
  }
  for (const Step& step : layer.steps)
    text += fmt::format(" s{}.{}", static_cast<int>(step.kind), static_cast<int>(step.fn));
  for (const auto* operands : {&layer.inputs, &layer.outputs})
    for (const Operand& operand : *operands) text += text_of(operand, typical);
  return text;
}

// Weights can rule a tactic out, so two layers of one shape may have different lists.
std::string key_among(const std::vector<std::string>& tactics, const Layer& layer, const Bindings& typical,
                      const Backend& backend) {
  return content_hash(backend.traits().fingerprint + text_of(layer, typical) + join(tactics, ";"));
}

}  // namespace

std::string timing_key(const Layer& layer, const Bindings& typical, const Backend& backend) {
  return key_among(backend.candidates(layer, typical).tactics, layer, typical, backend);
}

int apply_cache(Plan& plan, const Backend& backend, const TimingCache& cache) {
  apply_fusions(plan, find_fusions(plan, backend), cache);
  const std::vector<Siblings> sets = find_siblings(plan, backend);
  merge_siblings(plan, sets, cache, backend);
  int missing = 0;
  edit_body_plans(plan, [&](Plan& body) { missing += apply_cache(body, backend, cache); });
  const std::vector<Candidates> all = candidates_by_layer(plan, backend);
  for (Layer& layer : plan.layers) {
    const std::vector<std::string>& tactics = all[&layer - plan.layers.data()].tactics;
    if (tactics.size() < 2) continue;
    const auto found = cache.find(key_among(tactics, layer, plan.typical, backend));
    if (found != cache.end() && std::ranges::count(tactics, found->second) > 0) {
      layer.tactic = found->second;
    } else {
      ++missing;
    }
  }
  apply_lanes(plan, backend, cache);
  return missing;
}

TimingCache tactics_of(const Plan& plan, const Backend& backend) {
  TimingCache cache;
  for (const Plan* part : with_bodies(plan)) {
    cache.insert(part->decisions.begin(), part->decisions.end());
    for (const Choice& choice : choices_of(*part))
      cache[timing_key(*choice.layer, part->typical, backend)] = choice.tactic;
  }
  return cache;
}

}  // namespace octavo
