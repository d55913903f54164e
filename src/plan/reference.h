// The meaning of a layer, in scalar code over host memory. Every kernel is tested against it.
#pragma once

#include <span>

#include "plan/layer.h"

namespace octavo {

// One element, converted as Operand describes.
float load_element(const Operand& operand, const void* data, int64_t offset);
void store_element(const Operand& operand, void* data, int64_t offset, float y);

// Only a Chain needs `bindings`.
void run_reference(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs,
                   Fault* fault = nullptr, const Bindings* bindings = nullptr);

}  // namespace octavo
