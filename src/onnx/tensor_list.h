// The graph has only tensors. While a file is read, a sequence is a list of the graph's values, and an
// optional is what it holds.
#pragma once

#include <variant>

#include "ops/import.h"

namespace octavo {

struct TensorList {
  // Some successive elements, in one value.
  struct Run {
    enum class Form {
      kOne,
      kStacked,  // Along a new first axis.
      kJoined,   // Along `axis`, where their sizes may differ.
    };
    ValueId value = kNone;
    Form form = Form::kOne;
    int axis = 0;
    // Of a joined run, as vectors of one element and where they are known: how many elements it has, and the
    // size of each but the last.
    ValueId count = kNone, size = kNone;
  };

  std::vector<Run> runs;
  // In the body of a Loop that seems only to append to a list, `runs` are what this turn has added, and this
  // stands for all before them.
  const void* earlier = nullptr;

  bool is_one_by_one() const;
};

// Thrown where the whole of such a list is needed. The Loop is then read again.
struct NeedsWholeList : std::exception {
  explicit NeedsWholeList(const void* of) : earlier(of) {}
  const void* earlier;
};

struct EmptyOptional {};

// What a name in a file stands for.
using Item = std::variant<ValueId, TensorList, EmptyOptional>;

// No list is spelled out with more elements.
constexpr int64_t kMostListed = 1024;

// The functions below add their nodes through `builder`.

// The list itself, if it has no `earlier` part.
const TensorList& whole(const TensorList& list);
const TensorList& whole(TensorList&& list) = delete;
// With each element as a run of its own. Empty if their number is not fixed.
std::optional<TensorList> one_by_one(Import& builder, const TensorList& list);
ValueId length_of(Import& builder, const TensorList& list);  // As a vector of one element.
// `position` is an INT64 scalar.
ValueId element_of(Import& builder, const TensorList& list, ValueId position);
// All elements along a new first axis, or along one of their own. The list is not empty.
ValueId stacked(Import& builder, const TensorList& list);
ValueId joined(Import& builder, const TensorList& list, int64_t axis, bool new_axis = false);
TensorList list_of_rows(ValueId stack);
// A stack of no elements that fits with `like`, which may belong to another graph.
ValueId empty_stack(Import& builder, const Graph& graph, const Value& like);

ValueId move_axis(Import& builder, ValueId tensor, int from, int to);
// The bounds are vectors of one element.
ValueId slice_along(Import& builder, ValueId tensor, int axis, ValueId start, ValueId end);
// A tensor of one element as a scalar.
ValueId as_scalar(Import& builder, ValueId tensor);
// Shape, for the axes from `start` up to `end`.
ValueId sizes_of(Import& builder, ValueId tensor, int64_t start, int64_t end);

}  // namespace octavo
