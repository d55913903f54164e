#include "backends/cuda/device.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "backends/cuda/diagnosis.h"

namespace octavo::cuda {
namespace {

int device_handle(int ordinal) {
  int handle = 0;
  driver().get_device(&handle, ordinal);
  return handle;
}

}  // namespace

int query_attribute(int ordinal, DeviceAttribute which) {
  int value = 0;
  driver().device_attribute(&value, which, device_handle(ordinal));
  return value;
}

Chip query_chip(int ordinal) {
  const auto attribute = [&](DeviceAttribute which) { return query_attribute(ordinal, which); };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, device_handle(ordinal));
  return {.model = name.data(),
          .architecture = 10 * attribute(DeviceAttribute::kMajor) + attribute(DeviceAttribute::kMinor),
          .multiprocessors = attribute(DeviceAttribute::kMultiprocessors),
          .shared_bytes_per_block = attribute(DeviceAttribute::kSharedBytesPerBlock),
          .shared_bytes_per_multiprocessor = attribute(DeviceAttribute::kSharedBytesPerMultiprocessor),
          .l2_bytes = attribute(DeviceAttribute::kL2Bytes)};
}

Device::Device(int ordinal, Chip chip) : chip_(std::move(chip)) {
  driver().retain_context(&context_, device_handle(ordinal));
  const ContextScope scope(*this);
  driver().create_stream(&upload_stream_, kStreamNonBlocking);
}

const Device& Device::open(int ordinal, const Chip& chip) {
  static std::mutex mutex;
  // Never destroyed: an engine that is itself a static object may free its memory later.
  static auto& devices = *new std::map<std::pair<int, int>, Device>;
  const std::lock_guard lock(mutex);
  const std::pair key{ordinal, chip.architecture};
  if (!devices.contains(key)) devices.emplace(key, Device(ordinal, chip));
  return devices.at(key);
}

std::shared_ptr<void> Device::allocate(size_t bytes) const {
  const ContextScope scope(*this);
  void* memory = nullptr;
  const int status = driver().allocate.unchecked(&memory, std::max<size_t>(bytes, 1));
  if (status == kOutOfMemory) gpu_memory_failed(bytes);
  if (status != 0) driver_failed(driver().allocate.symbol, status);
  return own(*this, memory, driver().free);
}

std::shared_ptr<void> Device::allocate_shared(size_t bytes) const {
  const ContextScope scope(*this);
  void* memory = nullptr;
  driver().allocate_host(&memory, std::max<size_t>(bytes, 1), kHostAllocMapped);
  return own(*this, memory, driver().free_host);
}

std::shared_ptr<void> Device::upload(const void* host, size_t bytes) const {
  std::shared_ptr<void> memory = allocate(bytes);
  if (bytes == 0) return memory;
  const ContextScope scope(*this);
  driver().upload(memory.get(), host, bytes, upload_stream_);
  driver().wait_for_stream(upload_stream_);
  return memory;
}

ContextScope::ContextScope(const Device& device)
    : driver_(driver()), pushed_(driver_.push_context.unchecked(device.context_) == 0) {}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (pushed_) driver_.pop_context.unchecked(&popped);
}

}  // namespace octavo::cuda
