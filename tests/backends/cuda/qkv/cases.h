// Chains of a merged Q, K and V product and its attention, as the planner would make them.
#pragma once

#include "support/attention_cases.h"

namespace octavo::testing {

struct QkvSpec {
  AttentionSpec attention;  // Its queries are the tokens.
  int channels = 256;
  Format input{DType::kUInt8, 119};
  bool free_length = false;
  bool interleaved = false;       // The filters are [head][Q, K, V], and not [Q, K, V][head].
  bool tokens_outermost = false;  // The rows are [token][sequence].
  bool steps = false, runtime_zero_point = false;
  bool sparse = false;
};

// The product, then the attention.
std::vector<Layer> make_qkv_links(const QkvSpec& spec, const Backend& backend);
KernelCase make_qkv_case(const QkvSpec& spec, const Backend& backend);

// A case's tensors on the device, with random inputs, for running its chain or its links.
class QkvTensors {
 public:
  QkvTensors(const KernelCase& given, Backend& backend, Queue& queue);

  Call chain_call(const Kernel& kernel) const;
  Call link_call(size_t link, const Kernel& kernel) const;
  // The bytes of the outputs after these calls, each of which starts out as 0x55.
  std::vector<uint8_t> run(std::span<const Call> calls) const;

 private:
  View allocate(const Operand& operand);

  const KernelCase& given_;
  Backend& backend_;
  Queue& queue_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<View> inputs_, outputs_;
  View inner_;
};

}  // namespace octavo::testing
