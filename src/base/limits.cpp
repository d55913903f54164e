#include "base/limits.h"

#include "base/check.h"
#include "base/text.h"

namespace octavo::limits {

void check_nodes(size_t count, bool stored) {
  if (count > (stored ? 8 * kNodes : kNodes))
    refuse(fmt::format("with its functions spelled out, the model is past the limit of {} nodes", kNodes),
           "split the model, or export its loops without unrolling them");
}

void check_body_depth(int depth) {
  if (depth > kBodyDepth)
    refuse(
        fmt::format("no functions, branches or loops may nest so deeply: the limit is {} levels", kBodyDepth),
        "check that no function calls itself, and export the model with its functions inlined");
}

void check_rank(size_t rank) {
  if (rank > kRank)
    refuse(fmt::format("a tensor has {} axes, and the limit is {}", rank, kRank), "join some of its axes");
}

void check_json_depth(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == ']' || c == '}') && depth > 0) --depth;
    if (!quoted && (c == '[' || c == '{') && ++depth > kJsonDepth)
      refuse(fmt::format("JSON is nested too deeply: the limit is {} levels", kJsonDepth),
             "write the file again");
  }
}

}  // namespace octavo::limits
