// A GPU that is present. Octavo uses its primary context, which the CUDA runtime and so other libraries
// share: their addresses are valid here.
#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/chip.h"
#include "backends/cuda/driver.h"

namespace octavo::cuda {

// These need a driver, and start no context.
int query_attribute(int ordinal, DeviceAttribute which);
Chip query_chip(int ordinal);

class Device {
 public:
  // Lasts as long as the process. `chip` is that GPU, which may pose as another.
  static const Device& open(int ordinal, const Chip& chip);

  const Chip& chip() const { return chip_; }
  std::shared_ptr<void> allocate(size_t bytes) const;
  // Pinned host memory, which kernels reach at the same address.
  std::shared_ptr<void> allocate_shared(size_t bytes) const;
  // New device memory that holds these bytes by the time this returns.
  std::shared_ptr<void> upload(const void* host, size_t bytes) const;
  template <class T>
  std::shared_ptr<void> upload(const std::vector<T>& values) const {
    return upload(values.data(), values.size() * sizeof(T));
  }

 private:
  friend class ContextScope;
  Device(int ordinal, Chip chip);

  Chip chip_;
  ContextHandle context_ = nullptr;
  StreamHandle upload_stream_ = nullptr;
};

// Makes the device's context current on this thread, and then puts back the caller's. It never throws, so
// destructors may use it; if it fails, so does the next call of the driver.
class ContextScope {
 public:
  explicit ContextScope(const Device& device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& driver_;
  bool pushed_;
};

// Owns a driver's handle, which `release` gives back within the device's context.
template <class T>
std::shared_ptr<T> own(const Device& device, T* handle, const DriverFunction<T*>& release) {
  return std::shared_ptr<T>(handle, [&device, &release](T* owned) {
    const ContextScope scope(device);
    release.unchecked(owned);
  });
}

}  // namespace octavo::cuda
