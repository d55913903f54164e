// How an operator joins the registry: its file adds a Definition in one of the functions below.
#pragma once

#include <limits>

#include "graph/operator.h"

namespace octavo {

constexpr int kAnyNumber = std::numeric_limits<int>::max();

struct Definition {
  Operator op;
  // Those of its form at kOpset, between spaces. Any other is refused: it may change the meaning.
  std::string_view attributes;
  // How many it has in a graph. A file's node may list more, as long as nothing reads them.
  int outputs = 1;
};

using Catalog = std::vector<Definition>;

// An operator that never stands in a graph, because `hook` adds others in its place.
inline Definition spelled_out(std::string_view name, int max_inputs, void (*hook)(Import&)) {
  return {{.name = name, .max_inputs = max_inputs, .import = hook}};
}

// Null if Octavo lacks it.
const Definition* find_definition(std::string_view name);
// Refuses a name that is not among the attributes of its Definition.
void check_attribute(const Operator& op, const std::string& name);

void define_attention(Catalog& catalog);
void define_binary(Catalog& catalog);
void define_bit_patterns(Catalog& catalog);
void define_bitwise(Catalog& catalog);
void define_cast(Catalog& catalog);
void define_col2im(Catalog& catalog);
void define_composites(Catalog& catalog);
void define_concat(Catalog& catalog);
void define_constants(Catalog& catalog);
void define_control_flow(Catalog& catalog);
void define_convolutions(Catalog& catalog);
void define_determinant(Catalog& catalog);
void define_einsum(Catalog& catalog);
void define_elementary(Catalog& catalog);
void define_expansions(Catalog& catalog);
void define_features(Catalog& catalog);
void define_few_bit_product(Catalog& catalog);
void define_fourier(Catalog& catalog);
void define_fused_norms(Catalog& catalog);
void define_fused_products(Catalog& catalog);
void define_gather(Catalog& catalog);
void define_grid_sample(Catalog& catalog);
void define_language_blocks(Catalog& catalog);
void define_losses(Catalog& catalog);
void define_matrix_products(Catalog& catalog);
void define_ngrams(Catalog& catalog);
void define_non_zero(Catalog& catalog);
void define_normalizations(Catalog& catalog);
void define_pad(Catalog& catalog);
void define_pools(Catalog& catalog);
void define_positional(Catalog& catalog);
void define_prefixes(Catalog& catalog);
void define_qlinear(Catalog& catalog);
void define_quantizers(Catalog& catalog);
void define_random(Catalog& catalog);
void define_recurrent(Catalog& catalog);
void define_reductions(Catalog& catalog);
void define_regions(Catalog& catalog);
void define_remainder(Catalog& catalog);
void define_reshapes(Catalog& catalog);
void define_resize(Catalog& catalog);
void define_rotary(Catalog& catalog);
void define_running_sum(Catalog& catalog);
void define_scatter(Catalog& catalog);
void define_slices(Catalog& catalog);
void define_softmax(Catalog& catalog);
void define_spectral_weights(Catalog& catalog);
void define_spelled_norms(Catalog& catalog);
void define_spelled_windows(Catalog& catalog);
void define_suppression(Catalog& catalog);
void define_top_k(Catalog& catalog);
void define_transposes(Catalog& catalog);
void define_unary(Catalog& catalog);
void define_unique(Catalog& catalog);

}  // namespace octavo
