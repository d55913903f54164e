// trtexec's lists of name:value. A value follows the last colon, unless the name is in single quotes.
#pragma once

#include <optional>

#include "octavo/description.h"

namespace octavo::cli::trtexec {

class NamedList {
 public:
  struct Item {
    std::string name;  // It may hold one *, which stands for any text.
    std::string value;
    bool matched = false;
  };

  NamedList(std::string_view flag, std::string_view text);

  const std::string& flag() const { return flag_; }
  const std::vector<Item>& items() const { return items_; }

  // The last item with exactly this name, or else the last pattern that matches. Null if there is none.
  const Item* find(const std::string& name);
  // Its value as 1x3x224x224. "scalar" and "" have rank 0.
  std::optional<Extents> find_shape(const std::string& name);

  // Refuses an item that has matched nothing, after each of `inputs` was looked for.
  void check_matched(const std::vector<TensorInfo>& inputs) const;

 private:
  std::string flag_;
  std::vector<Item> items_;
};

}  // namespace octavo::cli::trtexec
