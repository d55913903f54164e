#include "backends/cuda/jit.h"

#include "base/parallel.h"

namespace octavo::cuda {
namespace {

Function load_function(const std::string& cubin, const Source& source, const Device& device) {
  const ContextScope scope(device);
  ModuleHandle module = nullptr;
  driver().load_module(&module, cubin.data());
  Function function{.module = own(device, module, driver().unload_module)};
  driver().get_function(&function.handle, module, source.entry.c_str());
  int static_bytes = 0;
  driver().function_attribute(&static_bytes, FunctionAttribute::kStaticSharedBytes, function.handle);
  driver().set_function_attribute(function.handle, FunctionAttribute::kMaxDynamicSharedBytes,
                                  device.chip().shared_bytes_per_block - static_bytes);
  if (!source.prefers_cache)
    driver().set_function_attribute(function.handle, FunctionAttribute::kSharedCarveout, 100);
  return function;
}

}  // namespace

Binaries Jit::compile(std::span<const Source> sources) {
  Binaries needed;
  std::vector<std::pair<const Source*, Binaries::iterator>> missing;
  for (const Source& source : sources) {
    const auto [entry, is_new] = needed.try_emplace(source_key(source, architecture_));
    if (!is_new) continue;
    const std::lock_guard lock(mutex_);
    if (const auto found = cubins_.find(entry->first); found != cubins_.end()) {
      entry->second = found->second;
    } else {
      missing.emplace_back(&source, entry);
    }
  }
  parallel_for(missing.size(), 0, [&](size_t i) {
    const auto& [source, entry] = missing[i];
    entry->second = compile_cubin(*source, architecture_);
    const std::lock_guard lock(mutex_);
    cubins_.insert(*entry);
  });
  return needed;
}

void Jit::adopt(const Binaries& binaries) {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : binaries)
    if (entry.second.starts_with("\177ELF") && cubins_.insert(entry).second) adopted_.insert(entry.first);
}

Function Jit::load(const Source& source, const Device& device) {
  const std::string key = source_key(source, architecture_);
  const std::string function_key = key + source.entry + (source.prefers_cache ? " cache" : "");
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = functions_.find(function_key); found != functions_.end()) return found->second;
  }
  Function function;
  try {
    function = load_function(compile({&source, 1}).at(key), source, device);
  } catch (const Error&) {
    // An engine's code may come from a compiler that is too new for this driver.
    std::unique_lock lock(mutex_);
    if (!adopted_.contains(key)) throw;
    cubins_.erase(key);
    lock.unlock();
    function = load_function(compile({&source, 1}).at(key), source, device);
  }
  const std::lock_guard lock(mutex_);
  return functions_.try_emplace(function_key, function).first->second;
}

}  // namespace octavo::cuda
