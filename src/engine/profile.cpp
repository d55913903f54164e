#include "engine/profile.h"

#include "base/arrays.h"
#include "base/text.h"

namespace octavo {
namespace {

void check_range(const std::string& input, const ShapeRange& range, const Shape& declared) {
  const size_t rank = declared.size();
  if (range.min.size() != rank || range.opt.size() != rank || range.max.size() != rank)
    refuse(fmt::format("--shape for {} does not have the {} dimensions of {}", quote(input), rank,
                       printable(shape_text(declared))),
           "give a size for every axis, as in NAME:1x3x224x224");
  for (size_t axis = 0; axis < rank; ++axis)
    if (range.min[axis] < 0 || range.min[axis] > range.opt[axis] || range.opt[axis] > range.max[axis])
      refuse(fmt::format("--shape for {} gives axis {} the sizes {}, {} and {}", quote(input), axis,
                         range.min[axis], range.opt[axis], range.max[axis]),
             "write NAME:MIN,OPT,MAX with 0 <= MIN <= OPT <= MAX on every axis");
  element_count(range.max);
}

// Remembers the sizes that the profile has given to the model's named dimensions.
class Reshaper {
 public:
  explicit Reshaper(const Profile& profile) : profile_(profile) {}

  Shape operator()(const std::string& input, Shape shape) {
    const auto found = profile_.find(input);
    if (found != profile_.end()) check_range(input, found->second, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<std::string> symbol = shape[axis].symbol_name();
      if (symbol) declared_.insert(*symbol);
      if (found != profile_.end()) {
        const ShapeRange& range = found->second;
        const Sizes sizes{range.min[axis], range.opt[axis], range.max[axis]};
        if (symbol) record(*symbol, sizes, input);
        if (sizes[0] == sizes[2])
          shape[axis] = sizes[0];
        else if (!symbol)
          shape[axis] = Dim::symbol(axis == 0 ? batch_name(input, shape[0].value(), sizes)
                                              : fmt::format("{}_{}", input, axis));
      } else if (symbol && is_fixed(*symbol)) {
        shape[axis] = sizes_.at(*symbol)[0];
      } else if (symbol) {
        left_free_.insert(*symbol);
      }
    }
    return shape;
  }

  // Whether a later input fixed a dimension that an earlier one had left free, or had a name that was given
  // out.
  bool came_late() const {
    for (const auto& [sizes, name] : batches_)
      if (declared_.contains(name)) return true;
    return std::ranges::any_of(left_free_, [&](const std::string& symbol) { return is_fixed(symbol); });
  }

 private:
  using Sizes = std::array<int64_t, 3>;

  bool is_fixed(const std::string& symbol) const {
    const auto found = sizes_.find(symbol);
    return found != sizes_.end() && found->second[0] == found->second[2];
  }

  // Freed batches are one dimension only if both the model and the profile give them the same sizes.
  std::string batch_name(const std::string& input, int64_t declared, const Sizes& sizes) {
    std::string& name = batches_[{declared, sizes}];
    if (name.empty()) name = batches_.size() == 1 ? "batch" : input + "_0";
    while (declared_.contains(name)) name += "_";
    return name;
  }

  void record(const std::string& symbol, const Sizes& sizes, const std::string& input) {
    if (sizes_.try_emplace(symbol, sizes).first->second != sizes)
      refuse(fmt::format("--shape for {} gives the model's dimension {} other sizes than it has elsewhere",
                         quote(input), quote(symbol)),
             "give a shared dimension the same sizes everywhere");
  }

  const Profile& profile_;
  std::map<std::string, Sizes> sizes_;
  std::map<std::pair<int64_t, Sizes>, std::string> batches_;
  std::set<std::string> declared_, left_free_;
};

// Powers of two pass through any network that halves its pictures, and short sequences fit any table.
int64_t guessed_size(size_t rank, size_t axis) {
  if (axis == 0) return 1;
  return rank == 4 ? 256 : 32;
}

// Sound is far longer than text. If strided windows need more of an input's last axis than was guessed, the
// guess counts in the least length that they take.
int64_t guessed_length(const Graph& graph, const std::string& symbol, int64_t guess) {
  constexpr int64_t kLongestWindow = 1 << 14;
  std::vector<Dim> must_be_zero;
  for (const NodeId id : graph.order()) {
    for (const Assumption& assumption : graph.node(id).assumptions) {
      std::set<std::string> symbols;
      assumption.size.collect_symbols(symbols);
      if (graph.node(id).is("Conv") && symbols == std::set{symbol}) must_be_zero.push_back(assumption.size);
    }
  }
  for (int64_t length = guess; length <= kLongestWindow; length *= 2) {
    if (std::ranges::all_of(must_be_zero, [&](const Dim& size) {
          return size.evaluate({{symbol, length}}) == 0;
        }))
      return length == guess ? guess : length * guess;
  }
  return guess;
}

}  // namespace

Model read_with_profile(const ModelReader& read, const Profile& profile) {
  Reshaper reshaper(profile);
  const ReadOptions options{.input_shape = std::ref(reshaper)};
  Model model = read(options);
  if (reshaper.came_late()) model = read(options);

  std::vector<std::string> names;
  for (const ValueId id : model.graph.inputs()) names.push_back(quote(model.graph.value(id).name));
  for (const auto& [name, range] : profile)
    if (std::ranges::find(names, quote(name)) == names.end())
      refuse(fmt::format("--shape names {}, which is not an input of the model", quote(name)),
             "name one of " + join(names, ", "));
  return model;
}

Profile completed_profile(Profile profile, const Graph& graph, const Batch& sample,
                          const Observer& observer) {
  Bindings sizes;
  for (const auto& [name, range] : profile) {
    const Shape& shape = graph.value(graph.find_value(name)).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (const auto symbol = shape[axis].symbol_name()) sizes[*symbol] = range.opt[axis];
  }
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    if (profile.contains(input.name) || is_constant(input.shape)) continue;
    const auto given = sample.find(input.name);
    bool guessed = false;
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const auto symbol = input.shape[axis].symbol_name();
      if (!symbol || sizes.contains(*symbol)) continue;
      guessed |= given == sample.end() && axis > 0;
      sizes[*symbol] =
          given == sample.end() ? guessed_size(input.shape.size(), axis) : given->second.shape()[axis];
      if (given == sample.end() && axis + 1 == input.shape.size() && axis < 3)
        sizes[*symbol] = guessed_length(graph, *symbol, sizes[*symbol]);
    }
    const Extents& opt = profile[input.name].opt = evaluate(input.shape, sizes);
    if (guessed)
      warn(observer, fmt::format("input {} is {}, and will be tuned at {}; pass --shape to choose",
                                 quote(input.name), printable(shape_text(input.shape)), shape_text(opt)));
  }
  return profile;
}

}  // namespace octavo
