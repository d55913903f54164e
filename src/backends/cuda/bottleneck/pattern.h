// Recognizes the chains that kernels/chain.cuh runs, and gives each link its role.
#pragma once

#include <array>
#include <optional>

#include "backends/cuda/bottleneck/kernels/params.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda::bottleneck {

constexpr std::array<Role, kRoles> kAllRoles = {kHead, kShortcut, kExpand, kReduce};

struct Pattern {
  const Layer& layer;
  const Chain& chain;
  std::array<int, kRoles> links{kNone, kNone, kNone, kNone};
  int residual = kNone;  // The chain's input that expand's steps read, if any.
  // If a last link samples expand's result, its steps down and across; see plan/sampling.h.
  std::array<int, 2> sample{1, 1};

  bool has(Role role) const { return links[role] != kNone; }
  const Layer& link(Role role) const { return chain.links[links[role]]; }
  const Product& product(Role role) const { return *link(role).as<Product>(); }
  // Which of the chain's inputs a link multiplies, and which of its outputs it stores, or kNone.
  int input(Role role) const { return chain.feeds[links[role]][0].input; }
  int output(Role role) const {
    return role == kExpand && sample != std::array{1, 1} ? chain.stores.back()[0]
                                                         : chain.stores[links[role]][0];
  }
  // A link's filters and its channels, in blocks. Both are 0 if there is no such link.
  int blocks(Role role) const { return has(role) ? divide_up(product(role).filters(), kBlock) : 0; }
  int depth(Role role) const { return has(role) ? divide_up(product(role).channels(), kBlock) : 0; }
  // The head's blocks of depth, over all its taps.
  int64_t head_steps() const;
};

// A link's steps, for a residual that has lost its zero point already, which costs nothing while unpacking
// it.
StepCode steps_of(const Layer& link);

std::optional<Pattern> match(const Layer& layer);

}  // namespace octavo::cuda::bottleneck
