#include "cli/trtexec/shapes.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/named_list.h"
#include "cli/values.h"

namespace octavo::cli::trtexec {
namespace {

constexpr int kMostProfiles = 1000;
constexpr std::array<std::string_view, 3> kBoundFlags{"--minShapes", "--optShapes", "--maxShapes"};

// A list for each of kBoundFlags.
using Profile = std::vector<NamedList>;

// Each shape flag belongs to the last --profile before it.
std::map<int64_t, Profile> read_profiles(const Arguments& arguments) {
  std::map<int64_t, std::array<std::vector<std::string>, kBoundFlags.size()>> texts;
  int64_t current = 0;
  for (const Argument& argument : arguments.all()) {
    if (argument.name == "--profile") {
      const Extents index = parse_numbers<int64_t>(argument.value, ',');
      if (index.size() != 1 || index[0] < 0) reject(argument.name, argument.value, "an index from 0");
      current = index[0];
    }
    for (size_t i = 0; i < kBoundFlags.size(); ++i)
      if (argument.name == kBoundFlags[i]) texts[current][i].push_back(argument.value);
  }
  std::map<int64_t, Profile> profiles;
  for (const auto& [index, lists] : texts)
    for (size_t i = 0; i < lists.size(); ++i)
      profiles[index].emplace_back(kBoundFlags[i], join(lists[i], ","));
  return profiles;
}

std::optional<ShapeRange> range_in(Profile& profile, const std::string& input) {
  const std::optional<Extents> min = profile[0].find_shape(input), opt = profile[1].find_shape(input),
                               max = profile[2].find_shape(input);
  if (!min && !opt && !max) return {};
  const Extents& middle = opt ? *opt : max ? *max : *min;
  ShapeRange range{min.value_or(middle), middle, max.value_or(middle)};
  if (!min || !opt || !max)
    log_warning(
        fmt::format("{} lacks one of --minShapes, --optShapes and --maxShapes, so they are {}, {} and {}",
                    quote(input), shape_text(range.min), shape_text(range.opt), shape_text(range.max)));
  return range;
}

void check_rank(const std::string& input, const ShapeRange& range, const std::vector<Dimension>& declared) {
  for (const Extents* shape : {&range.min, &range.opt, &range.max})
    if (shape->size() != declared.size())
      refuse(fmt::format("the shape {} does not fit the input {}, which is {}", shape_text(*shape),
                         quote(input), printable(shape_text(TensorInfo{.shape = declared}))),
             "give a size for every axis, the batch included");
}

// An engine has one range for each input, so that spans all the profiles.
class RangeChooser {
 public:
  explicit RangeChooser(const Arguments& arguments)
      : profiles_(read_profiles(arguments)),
        run_("--shapes", arguments.list("--shapes")),
        used_(arguments.integer("--useProfile", 0, 0, kMostProfiles)) {
    if (!profiles_.contains(used_) && (used_ > 0 || !profiles_.empty()))
      refuse(fmt::format("there is no profile {} to run", used_), "name one of them with --useProfile");
    if (profiles_.size() > 1)
      log_warning(fmt::format("the engine takes the shapes of all {} profiles, and is tuned for profile {}",
                              profiles_.size(), used_));
  }

  ShapeRange choose(const std::string& input, const std::vector<Dimension>& declared) {
    const std::optional<Extents> run = run_.find_shape(input);
    std::optional<ShapeRange> whole;
    for (auto& [index, profile] : profiles_) {
      const std::optional<ShapeRange> range = range_in(profile, input);
      if (!range) continue;
      check_rank(input, *range, declared);
      if (!whole) whole = range;
      if (index == used_) whole->opt = range->opt;
      for (size_t axis = 0; axis < declared.size(); ++axis) {
        whole->min[axis] = std::min(whole->min[axis], range->min[axis]);
        whole->max[axis] = std::max(whole->max[axis], range->max[axis]);
      }
    }
    if (whole) return *whole;
    const Extents shape = run ? *run : ones_where_free(input, declared);
    check_rank(input, {shape, shape, shape}, declared);
    return {shape, shape, shape};
  }

  void check_matched(const std::vector<TensorInfo>& inputs) const {
    run_.check_matched(inputs);
    for (const auto& [index, profile] : profiles_)
      for (const NamedList& list : profile) list.check_matched(inputs);
  }

 private:
  static Extents ones_where_free(const std::string& input, const std::vector<Dimension>& declared) {
    Extents shape;
    for (const Dimension& dimension : declared) shape.push_back(dimension.is_free() ? 1 : dimension.size);
    if (std::ranges::any_of(declared, &Dimension::is_free))
      log_warning(fmt::format("the input {} has free dimensions and no shape was given, so it is fixed at {}",
                              quote(input), shape_text(shape)));
    return shape;
  }

  std::map<int64_t, Profile> profiles_;
  NamedList run_;
  int used_;
};

}  // namespace

ModelInfo describe_shaped_model(const Arguments& arguments, BuildOptions& options) {
  RangeChooser chooser(arguments);
  ModelInfo model = describe_model(arguments.text("--onnx"),
                                   [&](const std::string& input, const std::vector<Dimension>& declared) {
                                     return (options.shapes[input] = chooser.choose(input, declared)).opt;
                                   });
  chooser.check_matched(model.inputs);
  return model;
}

Shapes shapes_to_run(const Arguments& arguments, const Engine& engine) {
  NamedList list("--shapes", arguments.list("--shapes"));
  if (arguments.has("--loadEngine") && list.items().empty() &&
      arguments.integer("--useProfile", 0, 0, kMostProfiles) > 0)
    refuse("--useProfile cannot choose in a loaded engine, which has one range for all its profiles",
           "give that profile's shapes with --shapes");
  Shapes shapes;
  for (const TensorInfo& input : engine.inputs()) {
    std::optional<Extents> shape = list.find_shape(input.name);
    if (!shape) continue;
    // The flag keeps the model's axis order, whatever the format.
    if (input.layout != "nchw" && input.layout != "row_major" && shape->size() > 2)
      std::rotate(shape->begin() + 1, shape->begin() + 2, shape->end());
    shapes[input.name] = *shape;
  }
  list.check_matched(engine.inputs());
  return shapes;
}

}  // namespace octavo::cli::trtexec
