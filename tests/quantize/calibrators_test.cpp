#include "quantize/calibrators.h"

#include <cmath>

#include "quantize/net.h"
#include "quantize/peaks.h"

namespace octavo {
namespace {

using testing::HasSubstr;

std::vector<float> laplace(int count) {
  std::mt19937 random(1);
  std::exponential_distribution<float> size;
  std::vector<float> values(count);
  for (float& value : values) value = random() % 2 == 0 ? size(random) : -size(random);
  return values;
}

Range calibrate(const std::string& name, const std::vector<float>& values, Freedom freedom = Freedom::kNone) {
  const Calibrator calibrator = parse_calibrator(name);
  Histogram histogram = make_histogram(calibrator, 1);
  histogram.add(values);
  return choose_range(histogram.distribution(), calibrator, freedom);
}

double squared_error(const std::vector<float>& values, double amax) {
  double sum = 0;
  for (const float x : values)
    sum += std::pow(std::clamp(std::rint(x * 127 / amax), -127.0, 127.0) * amax / 127 - x, 2);
  return sum;
}

TEST(Histogram, IsTheSameInAnyOrderAndBatching) {
  std::mt19937 random(2);
  // Magnitudes over 60 octaves, so that the window slides, by more and by less than its length.
  std::vector<std::array<float, 3>> pixels(500);
  for (auto& pixel : pixels)
    for (float& x : pixel)
      x = std::ldexp(std::normal_distribution<float>()(random), static_cast<int>(random() % 60) - 30);
  const auto points = [&](size_t step) {
    Histogram histogram(3, 3, 16);
    for (size_t i = 0; i < pixels.size(); i += step) histogram.add({pixels[i].data(), 3 * step});
    std::vector<std::pair<float, double>> result;
    for (const auto& point : histogram.distribution().points) result.emplace_back(point.value, point.count);
    return result;
  };
  const auto whole = points(500);
  for (const size_t step : {1, 5, 100}) {
    std::ranges::shuffle(pixels, random);
    EXPECT_EQ(points(step), whole);
  }
}

TEST(Peaks, MeasureEachChannelsTailAndDoubtOneWildSample) {
  constexpr int kChannels = 64;
  std::mt19937 random(3);
  Peaks peaks(kChannels);
  for (int sample = 0; sample < 100; ++sample) {
    std::vector<float> values(kChannels);
    for (float& value : values) value = 5 + std::exponential_distribution<float>(0.5F)(random);
    values[0] = sample == 7 ? 1000 : values[0];
    values[1] = 0;
    peaks.add(values);
  }
  const Tails tails = peaks.high_tails();
  EXPECT_EQ(tails.peaks[0], 1000);
  for (const float unit : tails.units) EXPECT_TRUE(unit > 1 && unit < 8) << unit;
  double mean = 0;
  for (const auto& [units, share] : tails.overshoots) mean += units * share;
  EXPECT_NEAR(mean, 1, 0.3);
  EXPECT_LT(peaks.low_tails().units[2], 0.4);
}

TEST(Histogram, ReportsWhatIsNotFinite) {
  for (const float bad : {INFINITY, -INFINITY, NAN, -NAN}) {
    Histogram histogram(1, 3, 16);
    for (const float value : {1.0F, bad, 2.0F}) histogram.add({&value, 1});
    EXPECT_EQ(range_fault(histogram.range()), std::isnan(bad) ? "is not a number" : "is infinite");
  }
}

TEST(Calibrators, MinMaxIsExact) {
  const Range range = calibrate("minmax", {0.3F, -1.2345F, 7.654321F});
  EXPECT_EQ(range.low, -1.2345F);
  EXPECT_EQ(range.high, 7.654321F);
}

TEST(Calibrators, PercentileIsWithinABinOfTheSortedValues) {
  std::vector<float> values = laplace(50000);
  values[17] = 1e6;
  const double amax = calibrate("percentile:99.9", values).amax();
  std::ranges::sort(values, {}, [](float x) { return std::abs(x); });
  EXPECT_NEAR(amax, std::abs(values[49949]), amax / 1024);
  EXPECT_EQ(calibrate("percentile:100", values).amax(), 1e6);
}

TEST(Calibrators, PercentileOfMostlyZerosIsNotZero) {
  std::vector<float> values(1000);
  values[0] = 2;
  values[1] = 3;
  EXPECT_NEAR(calibrate("percentile:99", values).amax(), 2, 0.01);
}

TEST(Calibrators, MseIsAsGoodAsASearchOverTheValues) {
  const std::vector<float> values = laplace(100000);
  const double top = calibrate("minmax", values).amax();
  double least = INFINITY;
  for (int percent = 50; percent <= 100; percent += 5)
    least = std::min(least, squared_error(values, top * percent / 100));
  EXPECT_LT(squared_error(values, calibrate("mse", values).amax()), 1.02 * least);
}

TEST(Calibrators, EntropyClipsOutliersButNotAUniformTensor) {
  std::vector<float> values = laplace(200000);
  values[3] = 100;
  EXPECT_THAT(calibrate("entropy", values).amax(), testing::AllOf(testing::Gt(6), testing::Lt(20)));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / values.size();
  EXPECT_GT(calibrate("entropy", values).amax(), 0.99);
}

TEST(Calibrators, EntropyKeepsAllLevelsOfAPicture) {
  std::vector<float> values(100000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i * i % 257 % 256;
  EXPECT_GT(calibrate("entropy", values, Freedom::kUnsigned).amax(), 240);
}

TEST(Calibrators, RefusesOtherNames) {
  for (const char* name : {"", "kl", "percentile", "percentile:", "percentile:0.999", "percentile:101",
                           "percentile:9x", "percentile:nan"})
    EXPECT_THAT(refusal([&] { check_calibrator(name); }), HasSubstr("percentile:")) << name;
}

TEST(Grid, UsesAllEightBitsWhereItMay) {
  EXPECT_EQ(grid_for({0, 255}, Freedom::kUnsigned), (Rounding{DType::kUInt8, 1, 0}));
  EXPECT_EQ(grid_for({0, 127}, Freedom::kNone), (Rounding{DType::kInt8, 1, 0}));
  EXPECT_EQ(grid_for({-5, 250}, Freedom::kLopsided), (Rounding{DType::kUInt8, 1, 5}));
  EXPECT_EQ(grid_for({-5, 127}, Freedom::kUnsigned), (Rounding{DType::kInt8, 1, 0}));
  EXPECT_EQ(grid_for({-100, 127}, Freedom::kLopsided), (Rounding{DType::kInt8, 1, 0}));
}

TEST(Grid, SurvivesTheTripThroughARange) {
  std::mt19937 random(3);
  for (int zero = 0; zero < 256; ++zero) {
    const float scale = std::lognormal_distribution<float>(0, 5)(random);
    const Rounding grid =
        zero == 128 ? Rounding{DType::kInt8, scale, 0} : Rounding{DType::kUInt8, scale, zero};
    EXPECT_EQ(grid_for(range_of(grid), Freedom::kZeroPoint), grid) << zero;
  }
}

}  // namespace
}  // namespace octavo
