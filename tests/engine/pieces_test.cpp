#include "engine/pieces.h"

#include <gtest/gtest.h>

#include <random>

#include "base/arrays.h"
#include "engine/fit.h"

namespace octavo {
namespace {

const std::vector<TensorInfo> kInputs{{"x", DType::kInt64, {{-1, "n"}, {1}}}};

// Writes every batch over the last one, as a caller's generator may.
class Counter : public DataSource {
 public:
  explicit Counter(std::vector<int64_t> sizes) : sizes_(std::move(sizes)) {}

  std::optional<Batch> next() override {
    if (given_ == sizes_.size()) return {};
    const Tensor rows = buffer_.rows(0, sizes_[given_++]);
    for (int64_t& value : rows.values<int64_t>()) value = count_++;
    return Batch{{"", rows}};
  }

 private:
  std::vector<int64_t> sizes_;
  Tensor buffer_{DType::kInt64, {16, 1}};
  size_t given_ = 0;
  int64_t count_ = 0;
};

TEST(Pieces, EverySampleComesOnceAndInOrder) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<int64_t> sizes(random() % 6);
    int64_t total = 0;
    for (int64_t& size : sizes) total += size = random() % 17;
    const int64_t least = 1 + random() % 5, most = least + random() % 5;

    Counter source(sizes);
    Pieces pieces(source, expected_inputs(kInputs));
    pieces.set_size({.least = least, .most = most});
    int64_t seen = 0;
    while (const std::optional<Batch> piece = pieces.next()) {
      const std::vector<int64_t> values = to_integers(piece->at("x"));
      const int64_t real = std::min(most, total - seen);
      ASSERT_EQ(pieces.real_samples(), real);
      ASSERT_EQ(std::ssize(values), std::max(real, least));
      for (int64_t i = 0; i < std::ssize(values); ++i) EXPECT_EQ(values[i], seen + i % real);
      seen += real;
    }
    EXPECT_EQ(seen, total);
  }
}

TEST(Pieces, StayWithinTheirBytes) {
  Counter source({16, 16});
  Pieces pieces(source, expected_inputs(kInputs));
  pieces.set_size({.bytes = 50});
  EXPECT_EQ(pieces.next().value().at("x").shape()[0], 5);
}

TEST(Pieces, SamplesOfOtherShapesAreNotGathered) {
  const auto source =
      make_data({{{"x", Tensor(DType::kInt64, {1, 3})}}, {{"x", Tensor(DType::kInt64, {2, 4})}}});
  Pieces pieces(*source, expected_inputs({{"x", DType::kInt64, {{-1, "n"}, {-1, "length"}}}}));
  EXPECT_EQ(pieces.next().value().at("x").shape(), (Extents{1, 3}));
  EXPECT_EQ(pieces.next().value().at("x").shape(), (Extents{2, 4}));
  EXPECT_FALSE(pieces.next());
}

}  // namespace
}  // namespace octavo
