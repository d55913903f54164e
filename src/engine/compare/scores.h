// What compare() learns from the outputs alone: their errors, top-1, and how they stand to saved ones.
#pragma once

#include <deque>

#include "engine/compare/feed.h"
#include "octavo/compare.h"

namespace octavo {

// Hands out another runtime's outputs in the pieces that are asked for.
class SavedOutputs {
 public:
  explicit SavedOutputs(DataSource& source) : source_(source) {}

  // The next rows, with the names and shapes of `like`.
  Batch take(const Batch& like);
  // Refuses rows that are left over.
  void finish(const Batch& like);

 private:
  bool read_more(const Batch& like);

  DataSource& source_;
  std::map<std::string, std::deque<Tensor>> held_;
};

class Scores {
 public:
  // `samples` is 0 if it is not known. Refuses labels that cannot be for this model and data.
  Scores(const Graph& model, const CompareOptions& options, int64_t samples);

  void add(const PairedRun& run);
  int64_t samples() const { return samples_; }
  // Fills in the outputs and top-1. Refuses if there was no data, or less than the labels or saved outputs.
  void finish(Comparison& comparison);

 private:
  void count_hits(const Batch& fp32, const Batch& engine, const Batch& saved, int64_t samples);
  void check_label_count(int64_t samples) const;

  const CompareOptions& options_;
  std::vector<std::string> names_;
  std::optional<SavedOutputs> saved_;
  Batch last_;
  int64_t samples_ = 0;
  Sqnrs engine_, against_saved_, of_saved_;
  TopOne hits_;  // As counts.
};

}  // namespace octavo
