// What Octavo takes at most. Each limit is above what real models and data need, and is checked before the
// memory or the time that it guards is spent. docs/limits.md states them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace octavo::limits {

// Of a model, with its functions and bodies spelled out.
constexpr size_t kNodes = 500'000;
// Of functions, branches and loops within each other. Protobuf's messages nest only through those.
constexpr int kBodyDepth = 32;
// Of the names of all functions and bodies around a node, which its own name starts with.
constexpr size_t kPrefixCharacters = 2048;
// Of one protobuf message. A packed list of numbers is one field.
constexpr size_t kMessageFields = size_t{1} << 24;
constexpr int kJsonDepth = 32;

constexpr size_t kRank = 32;
constexpr int64_t kAxis = 0x7fffffff;
constexpr int64_t kElements = int64_t{1} << 36;
// Of a tensor that is computed from constants alone.
constexpr int64_t kConstantElements = int64_t{1} << 30;

// Of a size as a formula of the free dimensions.
constexpr size_t kFormulaTerms = 1024, kFormulaDegree = 64, kFormulaCharacters = size_t{1} << 18;
constexpr int kFormulaDepth = 256;

// Past these, constants are not folded but computed when the engine runs. The bytes are those by which
// constants grow, and the work is counted in elements touched and products summed.
constexpr double kFoldedNodeBytes = 0x1p26, kFoldedModelBytes = 0x1p29;
constexpr double kFoldedNodeWork = 0x1p28, kFoldedModelWork = 0x1p31;

// Of what is unpacked in one piece: one sample of a compressed array, or all of one that has no samples.
constexpr uint64_t kUnpackedBytes = uint64_t{1} << 30;
constexpr int64_t kPixels = int64_t{1} << 28;

// These refuse what is past the limit. A `stored` graph is one that Octavo wrote, with Q/DQ nodes of its own.
void check_nodes(size_t count, bool stored);
void check_body_depth(int depth);
void check_rank(size_t rank);
void check_json_depth(std::string_view json);

}  // namespace octavo::limits
