#include "graph/dim.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "graph/postfix.h"
#include "octavo/error.h"

namespace octavo {
namespace {

TEST(Dim, EqualSizesHaveOneForm) {
  const Dim n = Dim::symbol("n"), h = Dim::symbol("h");
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(floor_div(n * h * 6, h * 3), n * 2);
  EXPECT_EQ(floor_div(floor_div(h + 1, 2) + 1, 2), floor_div(h + 3, 4));
  EXPECT_EQ(floor_div(h * 2 + 1, 2), h);
  EXPECT_EQ(min_of(h, INT64_MAX), h);
  EXPECT_EQ(max_of(h + 1, 0), h + 1);
  EXPECT_FALSE(exact_div(n * 6, 4));
  EXPECT_EQ((n * h * 2 - 1).text(), "2*h*n-1");
}

TEST(Dim, RefusesOverflowAndUnboundSizes) {
  EXPECT_THROW(Dim(INT64_MAX) * 2, InputError);
  EXPECT_THROW(floor_div(Dim::symbol("n"), 0), InputError);
  EXPECT_THROW(Dim::symbol("n").evaluate({}), InputError);
}

TEST(Dim, ReadsOnlyWholeFormulas) {
  EXPECT_EQ(from_postfix({"$+", "-2", "*", "3", "min"}), min_of(Dim::symbol("+") * -2, 3));
  for (const std::vector<std::string>& words : std::vector<std::vector<std::string>>{
           {}, {""}, {"1", "+"}, {"1", "2"}, {"1x"}, {"99999999999999999999"}})
    EXPECT_FALSE(from_postfix(words));
}

// An expression, and its value by plain arithmetic.
std::pair<Dim, int64_t> any_expression(const Bindings& bindings, int depth) {
  const int kind = *rc::gen::resize(100, rc::gen::inRange(0, depth == 0 ? 3 : 9));
  const int64_t number = *rc::gen::resize(100, rc::gen::inRange(1, 7));
  if (kind == 0) return {number - 3, number - 3};
  if (kind < 3) return {Dim::symbol(kind == 1 ? "a" : "b"), bindings.at(kind == 1 ? "a" : "b")};
  const auto [x, i] = any_expression(bindings, depth - 1);
  if (kind == 3)
    return {floor_div(x, number), std::floor(static_cast<double>(i) / static_cast<double>(number))};
  const auto [y, j] = any_expression(bindings, depth - 1);
  if (kind < 6) return kind == 4 ? std::pair(x + y, i + j) : std::pair(x - y, i - j);
  if (kind == 6) return {x * y, i * j};
  return kind == 7 ? std::pair(min_of(x, y), std::min(i, j)) : std::pair(max_of(x, y), std::max(i, j));
}

TEST(Dim, SimplifyingNeverChangesAValue) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  EXPECT_TRUE(rc::check([] {
    const Bindings bindings{{"a", *rc::gen::inRange(0, 12)}, {"b", *rc::gen::inRange(0, 12)}};
    const auto [dim, value] = any_expression(bindings, 3);
    RC_ASSERT(dim.evaluate(bindings) == value);
    RC_ASSERT(!dim.never_negative() || value >= 0);
    RC_ASSERT(from_postfix(to_postfix(dim)).value().evaluate(bindings) == value);
    const Dim factor = any_expression(bindings, 2).first;
    if (factor != 0) RC_ASSERT(exact_div(dim * factor, factor) == dim);
  }));
}

}  // namespace
}  // namespace octavo
