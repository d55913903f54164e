// The few lines that end a build, and the listing of a plan.
#include <algorithm>
#include <functional>

#include "base/text.h"
#include "report/plan_text.h"
#include "report/words.h"

namespace octavo {
namespace {

using Layers = std::vector<const LayerInfo*>;

std::string some_names(const auto& layers, const auto& name_of_layer) {
  constexpr size_t kShown = 3;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(layers.size(), kShown); ++i)
    names.push_back(shortened(name_of_layer(layers[i])));
  return join(names, ", ") +
         (layers.size() > kShown ? fmt::format(" and {} more", layers.size() - kShown) : "");
}

std::string some_names(const Layers& layers) {
  return some_names(layers, [](const LayerInfo* layer) { return layer->name; });
}

// With the layers inside each If and Loop in its place.
Layers without_steering(const std::vector<LayerInfo>& described) {
  Layers layers;
  for (const LayerInfo& layer : described) {
    if (layer.bodies.empty()) layers.push_back(&layer);
    for (const std::vector<LayerInfo>& body : layer.bodies)
      std::ranges::copy(without_steering(body), std::back_inserter(layers));
  }
  return layers;
}

Layers of_kind(const Description& engine, std::string_view kind) {
  Layers layers = without_steering(engine.layers);
  std::erase_if(layers, [&](const LayerInfo* layer) { return layer->kind != kind; });
  return layers;
}

// The lines of one entry in the summary.
std::string entry(std::string_view label, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("{:11}{}\n", text.empty() ? label : "", line);
  return text;
}

double multiply_adds(const Layers& layers) {
  double sum = 0;
  for (const LayerInfo* layer : layers) sum += static_cast<double>(layer->multiply_adds);
  return sum;
}

// In the order of their first layers.
std::vector<Layers> grouped(const Layers& layers, std::string LayerInfo::*key) {
  std::vector<Layers> groups;
  for (const LayerInfo* layer : layers) {
    auto group = std::ranges::find(groups, layer->*key, [&](const Layers& known) { return known[0]->*key; });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(layer);
  }
  return groups;
}

// A chain's links may differ in precision.
std::vector<LayerInfo> without_chains(const Description& engine) {
  std::vector<LayerInfo> layers;
  for (const LayerInfo* layer : without_steering(engine.layers)) {
    if (layer->links.empty()) layers.push_back(*layer);
    layers.insert(layers.end(), layer->links.begin(), layer->links.end());
  }
  return layers;
}

// What the tuner did across layers.
std::string fusions_text(const Description& engine) {
  size_t chains = 0, links = 0, aside = 0;
  for (const LayerInfo& layer : engine.layers) {
    chains += layer.links.empty() ? 0 : 1;
    links += layer.links.size();
    aside += layer.lane > 0 && layer.kind != "view" ? 1 : 0;
  }
  std::vector<std::string> lines;
  if (chains > 0)
    lines.push_back(fmt::format("{} in {}", counted(links, "layer"), counted(chains, "kernel")));
  if (aside > 0) lines.push_back(counted(aside, "layer") + " beside other branches");
  return entry("Fused", lines);
}

// Empty unless the engine was built with --sparsity.
std::string sparsity_text(const Description& engine) {
  std::vector<LayerInfo> products = without_chains(engine);
  std::erase_if(products, [](const LayerInfo& layer) { return !layer.sparsity; });
  if (products.empty()) return {};
  size_t eligible = 0;
  Layers dense;
  for (LayerInfo& product : products) {
    product.why = product.sparsity->why;
    eligible += product.sparsity->eligible ? 1 : 0;
    if (!product.sparsity->chosen) dense.push_back(&product);
  }
  std::vector<std::string> lines{fmt::format("{} of {} eligible, {} chosen", eligible,
                                             counted(products.size(), "product"),
                                             products.size() - dense.size())};
  for (const Layers& layers : grouped(dense, &LayerInfo::why))
    lines.push_back(fmt::format("dense: {}: {}", some_names(layers), layers[0]->why));
  return entry("Sparse", lines);
}

// The layers that a search moved each have their own figures, which would scatter them.
std::vector<LayerInfo> with_one_reason_for_moves(const Description& engine) {
  std::vector<LayerInfo> layers = without_chains(engine);
  if (!engine.search) return layers;
  for (const MovedLayer& moved : engine.search->moved)
    for (LayerInfo& layer : layers)
      if (std::ranges::count(layer.nodes, moved.name) > 0) layer.why = "moved by the search";
  return layers;
}

// Multiply-adds are what INT8 would speed up, so their reasons come first, by share. The rest go by kind.
std::string float_layers_text(const Description& engine) {
  constexpr size_t kShown = 5;
  const std::vector<LayerInfo> described = with_one_reason_for_moves(engine);
  Layers all, products, others;
  for (const LayerInfo& layer : described) {
    all.push_back(&layer);
    if (layer.precision == Precision::kInt8 || layer.kind == "view" || layer.kind == "reformat") continue;
    (layer.multiply_adds > 0 ? products : others).push_back(&layer);
  }
  const auto share = [&](const Layers& layers) {
    const double part = multiply_adds(layers) / multiply_adds(all);
    return part < 0.0005 ? "under 0.1%" : percent(part);
  };
  std::vector<Layers> causes = grouped(products, &LayerInfo::why);
  std::ranges::stable_sort(causes, std::greater(), multiply_adds);
  std::vector<std::string> lines;
  Layers rest;
  for (const Layers& layers : causes) {
    if (lines.size() < kShown) {
      lines.push_back(
          fmt::format("{} ({}): {}", some_names(layers), share(layers), printable(layers[0]->why)));
    } else {
      rest.insert(rest.end(), layers.begin(), layers.end());
    }
  }
  if (!rest.empty())
    lines.push_back(fmt::format("{} ({}), for reasons that `octavo inspect` gives",
                                counted(rest.size(), "other layer"), share(rest)));
  for (const Layers& layers : grouped(others, &LayerInfo::kind)) {
    const LayerInfo& first = *layers[0];
    const std::string count =
        layers.size() == 1 ? "" : counted(layers.size(), first.kind + " layer") + ", such as ";
    lines.push_back(fmt::format("{}{}: {}", count, shortened(first.name), printable(first.why)));
  }
  if (lines.empty()) lines.emplace_back("no layer");
  return entry("Float", lines);
}

std::string accuracy_text(const Accuracy& accuracy) {
  constexpr size_t kShown = 4;
  std::vector<std::pair<double, std::string>> outputs;
  for (const auto& [name, db] : accuracy.sqnr_db) outputs.emplace_back(db, name);
  std::ranges::sort(outputs);
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(outputs.size(), kShown); ++i)
    parts.push_back(fmt::format("{} {:.1f} dB", shortened(outputs[i].second), outputs[i].first));
  if (outputs.size() > kShown) parts.push_back("and " + counted(outputs.size() - kShown, "better output"));
  return entry(
      "SQNR", {fmt::format("{}, on {}", join(parts, ", "), counted(accuracy.samples, "calibration sample"))});
}

std::string search_text(const PrecisionSearch& search, double int8_mac_share) {
  const auto score = [&](double value) {
    return search.own_metric ? fmt::format("{:.4g}", value) : fmt::format("{:.1f} dB", value);
  };
  const std::string judged = fmt::format("on {} kept out of calibration, for a target of {}",
                                         counted(search.samples, "sample"), score(search.target));
  if (search.moved.empty())
    return entry("Search",
                 {fmt::format("moved no layer to float: {} {}", score(search.score_after), judged)});
  const std::string time =
      search.ms_before && search.ms_after
          ? fmt::format("{:.3g} ms became {:.3g} ms before tuning", *search.ms_before, *search.ms_after)
          : "times were estimated from multiply-adds, as the device was absent";
  return entry("Search",
               {fmt::format("moved {} to float: {}", counted(search.moved.size(), "layer"),
                            some_names(search.moved, [](const MovedLayer& layer) { return layer.name; })),
                fmt::format("{} became {} {}", score(search.score_before), score(search.score_after), judged),
                fmt::format("{} of multiply-adds in INT8 became {}; {}",
                            percent(search.int8_mac_share_before), percent(int8_mac_share), time)});
}

std::string float_engine_text(const Description& engine) {
  const bool widened = engine.precision == Precision::kFp16 && engine.device == "cpu";
  return fmt::format("Float      every layer: the engine is built for {}{}\n", name_of(engine.precision),
                     widened ? ", which a CPU runs as fp32" : "");
}

}  // namespace

std::string summary_text(const Description& engine) {
  const Layers reformats = of_kind(engine, "reformat"), hosted = of_kind(engine, "host");
  std::string text = fmt::format(
      "Engine     {} for {}{}, {}, {}\n", name_of(engine.precision), engine.device,
      engine.built_for == engine.device ? "" : " (built for " + printable(engine.built_for) + ")",
      counted(engine.layers.size(), "layer"), with_prefix(static_cast<double>(engine.file_bytes), "B"));
  if (!engine.timing_only.empty())
    text += fmt::format("Warning    for timing only: {}\n", printable(engine.timing_only));
  text += fmt::format("INT8       {} of multiply-adds\n", percent(engine.int8_mac_share));
  text += engine.precision == Precision::kInt8 ? float_layers_text(engine) : float_engine_text(engine);
  if (engine.search) text += search_text(*engine.search, engine.int8_mac_share);
  if (engine.accuracy) text += accuracy_text(*engine.accuracy);
  text += fusions_text(engine) + sparsity_text(engine);
  text += fmt::format("Reformats  {}{}{}\n", reformats.size(), reformats.empty() ? "" : ": ",
                      some_names(reformats));
  if (!hosted.empty())
    text += fmt::format("No kernel  {}, run by reference code on the host\n", some_names(hosted));
  return text;
}

}  // namespace octavo
