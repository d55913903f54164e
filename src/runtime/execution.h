// The memory and the recordings with which a plan runs on a queue. The first stage is made ready when sizes
// and addresses are bound, and each later one as the run reaches it; see plan/stages.h.
#pragma once

#include <list>

#include "runtime/schedule.h"

namespace octavo {

// The queue outlives it, and may serve other executions too.
class Execution {
 public:
  Execution(std::shared_ptr<const Executable> executable, Queue& queue);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  // Device memory, in the order of the plan's ports. Sizes and addresses that were seen before cost little.
  // An output for which finds_size_of() holds gets memory of the execution's own.
  void bind(const Bindings& bindings, const std::vector<void*>& inputs, const std::vector<void*>& outputs);
  bool finds_size_of(size_t output) const { return found_outputs_[output]; }

  // Returns once the last kernel is enqueued.
  void launch();
  // Waits, and refuses an index that was out of bounds in any launch since the last time.
  void finish();
  // Notes the milliseconds of each of the plan's layers, and keeps those that it has if a stage is refused.
  // The outputs are not valid afterwards.
  void profile(std::span<double> times);

  // Whether found_sizes() and the outputs' own memory are to be had. That takes a whole launch.
  bool knows_outputs() const { return outputs_ != Outputs::kUnknown; }
  const Bindings& given_sizes() const { return given_; }
  // With the given ones. If the launch left counts unread, this reads them, after a finish().
  const Bindings& found_sizes();
  void* output(size_t index) const { return bases_[output_storages_[index]]; }

  size_t memory_bytes() const;
  // Goes on with other kernels for the same plan. It is bound, and the queue is idle.
  void replace_kernels(std::shared_ptr<const Executable> executable);

 private:
  enum class Outputs { kUnknown, kUncounted, kKnown };

  void place_messages();
  Schedule& choose_schedule(size_t stage, const Bindings& sizes, const std::vector<void*>& borrowed);
  Schedule& prepare(size_t stage);
  void* own_memory(int storage);
  void run_stages(size_t end, std::span<double> host_times);
  void run_on_host(size_t layer, std::vector<HostOperand> inputs, std::vector<HostOperand> outputs);

  std::shared_ptr<const Executable> executable_;
  const Plan& plan_;
  Queue& queue_;
  const Faults faults_;
  const std::vector<Stage> stages_;
  const size_t first_closing_;
  const std::vector<Progress> progress_;
  const std::vector<bool> found_outputs_;
  std::vector<int> input_storages_, output_storages_;
  std::vector<std::unique_ptr<HostLayer>> host_layers_;  // By layer, made on first use.
  const Schedule::HostRunner host_runner_;

  std::vector<Buffer> arenas_;
  std::shared_ptr<void> messages_;              // See Stage::messages.
  std::map<int, Buffer> own_;                   // By storage: those whose sizes are found.
  std::vector<void*> bases_;                    // By storage: of those that a stage borrows.
  std::vector<std::list<Schedule>> schedules_;  // By stage, the most recent first.
  Bindings given_, bindings_;                   // Without and with the found sizes.
  size_t stages_begun_ = 0;                     // In the last launch.
  Outputs outputs_ = Outputs::kUnknown;
};

}  // namespace octavo
