// Calibrates a classifier, saves and loads its engine, and prints the class of each sample.
//
//   classify MODEL.onnx CALIBRATION.npy ENGINE SAMPLES.npy
#include <algorithm>
#include <cstdio>

#include "octavo/octavo.h"

namespace {

void build_engine(const char* model, const char* calibration, const char* engine) {
  octavo::BuildOptions options;
  options.calibration = octavo::open_data(calibration);
  options.observer.warning = [](const std::string& text) { std::fprintf(stderr, "%s\n", text.c_str()); };
  octavo::build(model, options).save(engine);
}

void print_classes(const octavo::Batch& outputs) {
  const octavo::Tensor& logits = outputs.begin()->second;
  for (int64_t sample = 0; sample < logits.shape().at(0); ++sample) {
    const std::span<float> scores = logits.rows(sample, sample + 1).values<float>();
    std::printf("%td\n", std::max_element(scores.begin(), scores.end()) - scores.begin());
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) {
    std::fputs("usage: classify MODEL.onnx CALIBRATION.npy ENGINE SAMPLES.npy\n", stderr);
    return 2;
  }
  try {
    build_engine(arguments[1], arguments[2], arguments[3]);
    // An application would start here: loading needs neither the model nor the calibration data.
    octavo::Context context(octavo::load(arguments[3]));
    context.run(*octavo::open_data(arguments[4]), print_classes);
  } catch (const octavo::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
