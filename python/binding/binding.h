// What the parts of octavo._core share. python/octavo checks the arguments and gives the public names.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <exception>

#include "octavo/tensor.h"
#include "string_caster.h"

namespace octavo::python {

namespace nb = nanobind;

// While Python exits, it ends a daemon thread that asks for the GIL by unwinding its stack, which aborts the
// process at the first destructor. Such a thread stays in here instead.
template <class Take>
void take_gil(const Take& take) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      if (armed)
        for (;;) pause();
    }
  } trap;
  take();
  trap.armed = false;
}

template <class Work>
auto without_gil(const Work& work) {
  struct Release {
    PyThreadState* thread = PyEval_SaveThread();
    ~Release() { retake(thread); }
    // Not inlined, since an unwinding that meets a destructor's frame runs none of that frame's cleanups.
    [[gnu::noinline]] static void retake(PyThreadState* state) {
      take_gil([&] { PyEval_RestoreThread(state); });
    }
  } const release;
  return work();
}

// For calls back into Python, which may give up the GIL and ask for it again at any time.
template <class Work>
void with_gil(const Work& work) {
  std::exception_ptr failure;
  take_gil([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    PyGILState_Release(state);
  });
  if (failure) std::rethrow_exception(failure);
}

// Another library's tensor, or memory of our own on a GPU.
struct View {
  char* address = nullptr;
  Extents shape;
  nb::dlpack::dtype dtype;
  size_t bytes = 0;
  int gpu = -1;
  bool ready = true;  // Dense, row-major and aligned for the kernels.

  nb::ndarray<nb::ro> array;
  std::shared_ptr<void> memory;
  size_t capacity = 0;  // Of `memory`.
};

DType dtype_named(std::string_view name);
// A copy of a dense array of the host's.
Tensor to_tensor(const View& view);
// NumPy arrays by name, which share the tensors' elements.
nb::dict to_arrays(const Batch& batch);
nb::tuple to_tuple(const Extents& sizes);

void define_running(nb::module_& module);

}  // namespace octavo::python
