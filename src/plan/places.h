// Where each value lies. Wishes travel up from the layers that need an image, and destinations travel up from
// the caller's outputs and from Concats, so that a layer can write its result where it will be read.
#pragma once

#include "plan/draft.h"
#include "plan/strides.h"

namespace octavo {

struct Place {
  Operand operand;
  bool owns_padding = true;  // The bytes after its innermost axis are not another tensor's.
};

// The order in which a Product or a Pool has its images.
Order image_order(const Layer& layer);
// Whether that input of the draft has to be an image.
bool needs_image(const Draft& draft, size_t input);

class Places {
 public:
  Places(const Graph& graph, const std::vector<Draft>& drafts, const std::vector<ValueId>& input_values,
         const std::vector<DType>& float_types, int alignment, Plan& plan);

  // Of a value that has been placed, or a constant, or one that is bound. Behind a DQ, the codes with their
  // scale.
  Place of(ValueId value);
  void set(ValueId value, Place place);

  // The type that `value` is stored in, unless the caller's memory has another.
  DType type_of(ValueId value) const;
  Place allocate(const Shape& shape, DType dtype, const Order& order, bool image);
  // Memory of its own, in the order that its readers wish, or else in this one.
  Place allocate_for(ValueId value, const Order& otherwise);
  // Inside an output or a Concat, if that is where it will be wanted and its other readers can bear it.
  // `depth` counts the views that the question has come through.
  std::optional<Place> destination(ValueId value, int depth = 0);
  // The place of a Concat's result, which its parts may already have asked for.
  Place reserve(ValueId value, int depth = 0);
  Place output_port(size_t index) const;
  size_t output_index(ValueId output) const { return output_indices_.at(output); }

 private:
  struct Wish {
    Order order;
    bool image = false;  // Anything else would cost a reformat.
  };

  void add_wish(ValueId value, Wish wish);
  void gather_wishes(const std::vector<Draft>& drafts);
  Place add_storage(Storage storage, Operand operand, const Order& order, int64_t unit = 1);
  std::optional<Place> wanted_at(ValueId value, int depth);
  Place part_of(const Node& concat, ValueId part, int depth);

  const Graph& graph_;
  const std::vector<DType>& float_types_;
  int alignment_;
  Plan& plan_;
  std::vector<bool> is_view_;  // By node.
  std::map<ValueId, Wish> wishes_;
  std::map<ValueId, Order> written_in_;  // The order that its producer would choose.
  std::map<ValueId, Place> places_, reserved_;
  std::vector<Place> outputs_;
  std::map<ValueId, size_t> output_indices_;
  std::map<ValueId, std::map<ValueId, Place>> parts_;  // By a Concat's result, and then by its input.
};

}  // namespace octavo
