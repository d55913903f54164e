// A user's data, fitted to a model and cut or gathered into pieces that are each one run of it.
#pragma once

#include <limits>

#include "octavo/data.h"

namespace octavo {

// How many samples a piece holds.
struct PieceSize {
  int64_t least = 0;  // A shorter piece is filled up by repeating its samples.
  int64_t most = std::numeric_limits<int64_t>::max();
  size_t bytes = std::numeric_limits<size_t>::max();  // Fewer than `most`, where those would exceed this.
};

class Pieces : public DataSource {
 public:
  Pieces(DataSource& source, std::vector<ExpectedInput> inputs);

  // May change between pieces.
  void set_size(const PieceSize& size) { size_ = size; }

  std::optional<Batch> next() override;
  int64_t samples() const override { return source_.samples(); }
  std::string origin() const override;

  // Of the last piece: its samples before and after it was filled up. Both are 1 if it could not be cut.
  int64_t real_samples() const { return real_; }
  int64_t filled_samples() const { return filled_; }

 private:
  bool refill();
  std::optional<int64_t> count_samples() const;
  int64_t wanted_samples() const;
  bool continues(const Batch& part) const;
  Batch take(int64_t samples, bool copy);
  Batch joined(const std::vector<Batch>& parts) const;

  DataSource& source_;
  std::vector<ExpectedInput> inputs_;
  PieceSize size_;

  std::optional<Batch> held_;
  std::optional<int64_t> held_samples_;  // Empty if it cannot be cut.
  int64_t taken_ = 0;
  bool ended_ = false;
  std::string held_origin_;
  int64_t taken_from_origin_ = 0;

  std::string origin_;
  int64_t first_ = 0, real_ = 0, filled_ = 0;
};

}  // namespace octavo
