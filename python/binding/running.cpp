// Tensors, GPU memory and contexts.
#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "base/check.h"
#include "base/text.h"
#include "binding.h"
#include "octavo/context.h"

namespace octavo::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Views = std::vector<const View*>;

constexpr uintptr_t kAlignment = 16;
constexpr uintptr_t kDefaultStream = 1;  // Another name for 0; see _tensors.py.
constexpr std::array kDTypes{DType::kFloat32, DType::kFloat16, DType::kFloat64, DType::kInt8,
                             DType::kInt16,   DType::kInt32,   DType::kInt64,   DType::kUInt8,
                             DType::kUInt16,  DType::kUInt32,  DType::kUInt64,  DType::kBool};

nb::dlpack::dtype dlpack_type(DType dtype) {
  const char letter = name_of(dtype)[0];
  const Code code = letter == 'f'   ? Code::Float
                    : letter == 'i' ? Code::Int
                    : letter == 'u' ? Code::UInt
                                    : Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::string type_name(nb::dlpack::dtype type) {
  for (const DType dtype : kDTypes)
    if (dlpack_type(dtype) == type) return std::string(name_of(dtype));
  if (type.code == static_cast<uint8_t>(Code::Bfloat)) return "bfloat16";
  return fmt::format("of DLPack's type {} with {} bits", type.code, type.bits);
}

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

// The owner of what `held` keeps alive, for an array that Python gets.
template <class Held>
nb::capsule owner_of(Held held) {
  return {new Held(std::move(held)), [](void* owned) noexcept { delete static_cast<Held*>(owned); }};
}

View view_of(const nb::ndarray<nb::ro>& array) {
  const bool on_gpu = array.device_type() == nb::device::cuda::value ||
                      array.device_type() == nb::device::cuda_managed::value;
  const bool on_host =
      array.device_type() == nb::device::cpu::value || array.device_type() == nb::device::cuda_host::value;
  View view{.address = static_cast<char*>(const_cast<void*>(array.data())),
            .shape = Extents(array.shape_ptr(), array.shape_ptr() + array.ndim()),
            .dtype = array.dtype(),
            .bytes = array.nbytes(),
            .gpu = on_gpu ? array.device_id() : -1,
            .array = array};
  view.ready = reinterpret_cast<uintptr_t>(view.address) % kAlignment == 0 && (on_gpu || on_host);
  int64_t dense_stride = 1;
  for (size_t axis = array.ndim(); view.bytes > 0 && axis-- > 0; dense_stride *= view.shape[axis])
    if (view.shape[axis] > 1 && array.stride(axis) != dense_stride) view.ready = false;
  return view;
}

bool is_free_of(const View& view, const Views& others) {
  return view.ready && std::ranges::none_of(others, [&](const View* other) {
           return view.address < other->address + other->bytes && other->address < view.address + view.bytes;
         });
}

View staging(const Extents& shape, const std::string& dtype_name, int gpu, const View* earlier) {
  const DType dtype = dtype_named(dtype_name);
  View view{.shape = shape, .dtype = dlpack_type(dtype), .bytes = size_of(dtype), .gpu = gpu};
  for (const int64_t size : shape) view.bytes *= size;
  const bool fits = earlier != nullptr && earlier->capacity >= view.bytes;
  view.memory = fits ? earlier->memory : without_gil([&] { return allocate_on_gpu(gpu, view.bytes); });
  view.capacity = fits ? earlier->capacity : view.bytes;
  view.address = static_cast<char*>(view.memory.get());
  return view;
}

nb::object device_array(const Extents& shape, const std::string& dtype, int gpu) {
  const View view = staging(shape, dtype, gpu, nullptr);
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  return nb::ndarray<nb::array_api>(view.address, sizes.size(), sizes.data(), owner_of(view.memory), nullptr,
                                    view.dtype, nb::device::cuda::value, gpu)
      .cast();
}

void copy(uintptr_t to, uintptr_t from, size_t bytes, std::optional<int> gpu, uintptr_t stream) {
  without_gil([&] {
    if (gpu) return copy_with_gpu(*gpu, pointer(to), pointer(from), bytes, {pointer(stream)});
    if (bytes > 0) std::memmove(pointer(to), pointer(from), bytes);
  });
}

// Empty unless it is a dense tensor of this type on this device. `exporter` may be None.
std::optional<View> resident_view(nb::handle tensor, nb::handle exporter, DType dtype, int gpu,
                                  bool written) {
  nb::object exported = nb::borrow(tensor);
  if (!exporter.is_none())
    exported = nb::steal(PyObject_CallFunctionObjArgs(exporter.ptr(), tensor.ptr(), nullptr));
  if (!exported.is_valid()) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
    return {};
  }
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> readable;
  if (!(written ? nb::try_cast(exported, writable, false) : nb::try_cast(exported, readable, false)))
    return {};
  View view = view_of(written ? nb::ndarray<nb::ro>(writable) : readable);
  if (!view.ready || view.gpu != gpu || view.dtype != dlpack_type(dtype)) return {};
  return view;
}

// A Context that any of Python's threads may use.
class SharedContext {
 public:
  explicit SharedContext(const Engine& engine)
      : engine_(engine), gpu_(gpu_of(engine)), context_(without_gil([&] { return Context(engine); })) {
    for (const TensorInfo& input : engine.inputs()) input_names_.push_back(nb::cast(input.name));
    for (const TensorInfo& output : engine.outputs()) {
      output_names_.push_back(nb::cast(output.name));
      if (std::ranges::none_of(output.shape, &Dimension::from_data)) bound_outputs_.push_back(output.name);
    }
  }

  template <class Work>
  auto use(const Work& work) {
    return without_gil([&] {
      const std::lock_guard lock(mutex_);
      return work(context_);
    });
  }

  void bind(const Shapes& shapes, const std::map<std::string, uintptr_t>& inputs,
            const std::map<std::string, uintptr_t>& outputs) {
    Addresses from, to;
    for (const auto& [name, address] : inputs) from[name] = pointer(address);
    for (const auto& [name, address] : outputs) to[name] = pointer(address);
    use([&](Context& context) { context.bind(shapes, from, to); });
  }

  nb::object output_shapes(const Views& inputs) {
    Shapes shapes = input_shapes(inputs);
    if (last_outputs_.is_valid() && shapes == last_inputs_) return last_outputs_;
    const Shapes found = engine_.output_shapes(shapes);
    nb::list outputs;
    for (const TensorInfo& output : engine_.outputs()) outputs.append(to_tuple(found.at(output.name)));
    last_outputs_ = nb::tuple(outputs);
    last_inputs_ = std::move(shapes);
    return last_outputs_;
  }

  void execute(const Views& views, std::optional<uintptr_t> handle, const std::vector<uintptr_t>& others,
               bool wait) {
    check(views.size() == engine_.inputs().size() + bound_outputs_.size(), "a port has no tensor");
    Addresses from, to;
    auto view = views.begin();
    for (const TensorInfo& input : engine_.inputs()) from[input.name] = (*view++)->address;
    for (const std::string& name : bound_outputs_) to[name] = (*view++)->address;
    use([&](Context& context) {
      context.bind(input_shapes(views), from, to);
      if (handle && gpu_) {
        const CudaStream stream{pointer(*handle)};
        for (const uintptr_t other : others) order_streams(*gpu_, {pointer(other)}, stream);
        context.launch(stream);
        for (const uintptr_t other : others) order_streams(*gpu_, stream, {pointer(other)});
      } else {
        context.launch();
      }
      if (wait) context.wait();
    });
  }

  // The usual call, without Python's cost: all tensors are of `kit`'s class and fit as they are. For any
  // other it does nothing and returns None, and _context.py converts the tensors or says what is wrong with
  // them.
  nb::object run_resident(const nb::dict& inputs, const nb::dict& outputs, const nb::tuple& kit,
                          std::optional<uintptr_t> stream, bool wait) {
    const nb::handle kind = kit[0], exporter = kit[1], current_stream = kit[2], makers = kit[3],
                     new_exporter = kit[4];
    if (inputs.size() != input_names_.size()) return nb::none();
    std::vector<View> held;
    held.reserve(input_names_.size() + output_names_.size());
    Views views;
    const auto add = [&](nb::handle tensor, nb::handle how, DType dtype, bool written) {
      std::optional<View> view = resident_view(tensor, how, dtype, gpu_.value_or(-1), written);
      if (!view || (written && !is_free_of(*view, views))) return false;
      views.push_back(&held.emplace_back(std::move(*view)));
      return true;
    };
    for (size_t i = 0; i < input_names_.size(); ++i) {
      const nb::object tensor = nb::borrow(PyDict_GetItem(inputs.ptr(), input_names_[i].ptr()));
      if (!tensor.is_valid() || !tensor.type().is(kind) ||
          !add(tensor, exporter, engine_.inputs()[i].dtype, false))
        return nb::none();
    }
    const nb::object shapes = output_shapes(views);
    nb::dict results;
    size_t given = 0;
    for (size_t i = 0; i < output_names_.size(); ++i) {
      const nb::object shape = shapes[i];
      const DType dtype = engine_.outputs()[i].dtype;
      nb::object tensor = nb::borrow(PyDict_GetItem(outputs.ptr(), output_names_[i].ptr()));
      if (tensor.is_valid()) {
        ++given;
        if (!tensor.type().is(kind) || !add(tensor, exporter, dtype, true) ||
            held.back().shape != nb::cast<Extents>(shape))
          return nb::none();
      } else {
        tensor = makers[i](shape);
        if (!add(tensor, new_exporter, dtype, false)) return nb::none();
      }
      results[output_names_[i]] = tensor;
    }
    if (given != outputs.size()) return nb::none();
    std::vector<uintptr_t> others;
    if (gpu_) others.push_back(std::max(nb::cast<uintptr_t>(current_stream(*gpu_)), kDefaultStream));
    execute(views, gpu_ ? stream.value_or(others[0]) : stream, others, wait);
    return results;
  }

 private:
  Shapes input_shapes(const Views& views) const {
    Shapes shapes;
    for (size_t i = 0; i < engine_.inputs().size(); ++i)
      shapes[engine_.inputs()[i].name] = views.at(i)->shape;
    return shapes;
  }

  Engine engine_;
  std::optional<int> gpu_;
  std::mutex mutex_;
  Context context_;
  std::vector<nb::object> input_names_, output_names_;
  std::vector<std::string> bound_outputs_;  // Those whose shapes follow from the inputs'.
  // The GIL guards these two.
  Shapes last_inputs_;
  nb::object last_outputs_;
};

}  // namespace

DType dtype_named(std::string_view name) {
  for (const DType dtype : kDTypes)
    if (name_of(dtype) == name) return dtype;
  refuse(fmt::format("a tensor is {}, which Octavo does not take", name), "convert it to float32");
}

Tensor to_tensor(const View& view) {
  check(view.ready && view.gpu < 0, "a batch is not dense, or not on the host");
  return Tensor(dtype_named(type_name(view.dtype)), view.shape, view.address).clone();
}

nb::dict to_arrays(const Batch& batch) {
  nb::dict arrays;
  for (const auto& [name, tensor] : batch) {
    const std::vector<size_t> sizes(tensor.shape().begin(), tensor.shape().end());
    arrays[nb::cast(name)] =
        nb::ndarray<nb::numpy>(tensor.data(), sizes.size(), sizes.data(), owner_of(tensor), nullptr,
                               dlpack_type(tensor.dtype()), nb::device::cpu::value)
            .cast();
  }
  return arrays;
}

nb::tuple to_tuple(const Extents& sizes) { return nb::tuple(nb::cast(sizes)); }

void define_running(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def(
          "__init__", [](View* view, const nb::ndarray<nb::ro>& array) { new (view) View(view_of(array)); },
          nb::arg("array").noconvert())
      .def_prop_ro("address", [](const View& view) { return reinterpret_cast<uintptr_t>(view.address); })
      .def_prop_ro("dtype", [](const View& view) { return type_name(view.dtype); })
      .def_prop_ro("shape", [](const View& view) { return to_tuple(view.shape); })
      .def_prop_ro("strides",
                   [](const View& view) {
                     return to_tuple({view.array.stride_ptr(), view.array.stride_ptr() + view.array.ndim()});
                   })
      .def_ro("bytes", &View::bytes)
      .def_ro("gpu", &View::gpu)
      .def_ro("ready", &View::ready)
      .def("is_free_of", is_free_of);

  nb::class_<SharedContext>(module, "Context")
      .def(nb::init<const Engine&>())
      .def("bind", &SharedContext::bind)
      .def(
          "launch",
          [](SharedContext& self, std::optional<uintptr_t> stream) {
            self.use(
                [&](Context& context) { stream ? context.launch({pointer(*stream)}) : context.launch(); });
          },
          nb::arg("stream") = nb::none())
      .def("wait", [](SharedContext& self) { self.use([](Context& context) { context.wait(); }); })
      .def("output",
           [](SharedContext& self, const std::string& name) {
             const DeviceArray array = self.use([&](Context& context) { return context.output(name); });
             return nb::make_tuple(reinterpret_cast<uintptr_t>(array.address), to_tuple(array.shape));
           })
      .def("copy_output",
           [](SharedContext& self, const std::string& name, uintptr_t to, uintptr_t stream) {
             self.use([&](Context& context) { context.copy_output(name, pointer(to), {pointer(stream)}); });
           })
      .def("profile",
           [](SharedContext& self) { return self.use([](Context& context) { return context.profile(); }); })
      .def("memory_bytes",
           [](SharedContext& self) {
             return self.use([](Context& context) { return context.memory_bytes(); });
           })
      .def("output_shapes", &SharedContext::output_shapes)
      .def("run_resident", &SharedContext::run_resident, nb::arg("inputs"), nb::arg("outputs"),
           nb::arg("kit"), nb::arg("stream").none(), nb::arg("wait"))
      .def("execute", &SharedContext::execute, nb::arg("views"), nb::arg("stream").none(), nb::arg("others"),
           nb::arg("wait"));

  module.def("why_no_gpu", why_no_gpu);
  module.def("device_array", device_array);
  module.def("staging", staging, nb::arg("shape"), nb::arg("dtype"), nb::arg("gpu"),
             nb::arg("earlier").none());
  module.def("copy", copy, nb::arg("to"), nb::arg("source"), nb::arg("bytes"), nb::arg("gpu").none(),
             nb::arg("stream") = 0);
  module.def("order_streams", [](uintptr_t first, uintptr_t then, int gpu) {
    order_streams(gpu, {pointer(first)}, {pointer(then)});
  });
}

}  // namespace octavo::python
