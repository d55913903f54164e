#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"
#include "base/boxes.h"
#include "ops/padded.h"

namespace octavo::cuda {
namespace {

bool covers_suppression(const NodeCall& call) { return call.node.is(kPaddedSuppression); }

std::vector<Source> suppression_sources(const Layer& layer) {
  return {node_source(layer, "nodes/suppression.cuh", "suppress", "SuppressionParams",
                      SuppressionParams::kThreads),
          node_source(layer, "nodes/suppression.cuh", "list_boxes", "SuppressionParams",
                      SuppressionParams::kListThreads)};
}

// The workspace holds the kept boxes, the candidates, the kept boxes' numbers and their counts, in this
// order.
struct SuppressionSizes {
  explicit SuppressionSizes(const NodeLaunch& launch)
      : groups(launch.view(1).shape[0] * launch.view(1).shape[1]),
        rows(launch.call.outputs[0].shape[0]),
        candidates_at(rows * sizeof(Box)),
        kept_at(candidates_at + element_count(launch.view(1).shape) * sizeof(uint64_t)),
        counts_at(kept_at + rows * sizeof(unsigned)),
        bytes(counts_at + groups * sizeof(unsigned)) {}

  int64_t groups, rows;
  size_t candidates_at, kept_at, counts_at, bytes;
};

size_t suppression_workspace(const NodeLaunch& launch) { return SuppressionSizes(launch).bytes; }

void enqueue_suppression(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  const SuppressionSizes sizes(launch);
  const bool any = checked_count(launch.layer, sizes.rows) > 0;
  char* workspace = static_cast<char*>(launch.call.workspace);
  const SuppressionParams params{
      .boxes = launch.input(0),
      .scores = launch.input(1),
      .limit = launch.input(2),
      .most_overlap = launch.input(3),
      .least_score = launch.input(4),
      .rows = strided(launch.call.outputs[0]),
      .total = static_cast<long long*>(launch.call.outputs[1].data),
      .classes = static_cast<unsigned>(launch.view(1).shape[1]),
      .count = checked_count(launch.layer, launch.view(1).shape[2]),
      .most_kept = any ? static_cast<unsigned>(sizes.rows / sizes.groups) : 0,
      .centred = launch.node.node.attributes.integer("center_point_box", 0) != 0,
      .clears_padding = launch.node.node.attributes.integer(kClearsPadding, 0) != 0,
      .candidates = reinterpret_cast<unsigned long long*>(workspace + sizes.candidates_at),
      .kept_boxes = workspace,
      .kept = reinterpret_cast<unsigned*>(workspace + sizes.kept_at),
      .kept_counts = reinterpret_cast<unsigned*>(workspace + sizes.counts_at)};
  if (any) stream.launch(functions[0], {{sizes.groups, 1, 1}, SuppressionParams::kThreads}, params);
  stream.launch(functions[1], {{any ? sizes.groups : 1, 1, 1}, SuppressionParams::kListThreads}, params);
}

}  // namespace

const Family& suppression_family() {
  static const NodeFamily family({"suppress", "tiles", covers_suppression, suppression_sources,
                                  enqueue_suppression, suppression_workspace});
  return family;
}

}  // namespace octavo::cuda
