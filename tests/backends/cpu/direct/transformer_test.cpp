#include "backends/cpu/levels.h"
#include "support/transformer_layers.h"

namespace octavo::testing {
namespace {

class CpuTransformer : public AtEveryLevel {
 protected:
  void expect_all_right(const std::vector<KernelCase>& cases) {
    ASSERT_FALSE(cases.empty());
    for (const KernelCase& one : cases) {
      SCOPED_TRACE(one.name);
      expect_right(one.layer, one.trial);
    }
  }
};

TEST_P(CpuTransformer, Attention) { expect_all_right(attention_cases(backend())); }
TEST_P(CpuTransformer, Rows) { expect_all_right(row_cases(backend())); }
TEST_P(CpuTransformer, MatMuls) { expect_all_right(matmul_cases(backend())); }
TEST_P(CpuTransformer, Lookups) { expect_all_right(lookup_cases(backend())); }

INSTANTIATE_TEST_SUITE_P(, CpuTransformer, every_level(), level_name);

}  // namespace
}  // namespace octavo::testing
