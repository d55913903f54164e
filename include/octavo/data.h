// Samples for calibration and inference, and files of results.
#pragma once

#include <filesystem>
#include <optional>

#include "octavo/description.h"

namespace octavo {

struct ExpectedInput {
  TensorInfo tensor;
  bool has_samples = true;  // If not, its array must not be cut along axis 0.
};

// Batches that are read once, in order. Each has its samples along axis 0.
class DataSource {
 public:
  virtual ~DataSource() = default;
  // Called once, before anything else, by whatever feeds a model from this source.
  virtual void expect(const std::vector<ExpectedInput>& /*inputs*/) {}
  // Empty after the last. An array named "" is for the model's only input.
  virtual std::optional<Batch> next() = 0;
  // How many samples there are in all; 0 if that is not known.
  virtual int64_t samples() const { return 0; }
  // Where the last batch came from, for messages.
  virtual std::string origin() const { return "the data"; }
};

// A pixel p from 0 to 255 becomes (p / 255 * white - mean) / deviation.
struct Preprocessing {
  float white = 1;
  // One number, or one for each channel in the model's order.
  std::vector<float> mean{0}, deviation{1};
  bool bgr = false;

  static Preprocessing imagenet();
};

// An .npz or .npy file, a JPEG or PNG picture, or a folder of either kind. Pictures need `preprocessing`,
// and are scaled and cropped to the model's size. Memory does not grow with the data.
std::shared_ptr<DataSource> open_data(const std::filesystem::path& path,
                                      const std::optional<Preprocessing>& preprocessing = {});

// Batches that are already in memory.
std::shared_ptr<DataSource> make_data(std::vector<Batch> batches);

// Writes an .npz file from pieces, which it joins along axis 0 on disk. Until commit(), whatever was at
// `path` is untouched.
class NpzWriter {
 public:
  explicit NpzWriter(const std::filesystem::path& path);
  ~NpzWriter();

  void append(const Batch& piece);
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace octavo
