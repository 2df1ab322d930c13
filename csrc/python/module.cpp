// Bindings, without logic. abi_fast/_native.pyi describes them.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>

#include "cpu/compiled.h"
#include "cpu/dispatch.h"
#include "cpu/pool.h"

namespace py = pybind11;
using namespace abi_fast;

template <class Pointer>
Pointer at(std::uintptr_t address) {
  return reinterpret_cast<Pointer>(address);
}

PYBIND11_MODULE(_native, module) {
  const py::call_guard<py::gil_scoped_release> without_gil;

  py::class_<Kernel>(module, "Kernel").def_readonly("declaration", &Kernel::declaration);
  py::class_<Call>(module, "Call").def(py::init<const Kernel*, std::string, Index, Index>());

  py::class_<InputTable>(module, "InputTable")
      .def(py::init([](std::uintptr_t values, Index columns, Index row_stride, Index column_stride,
                       bool whole) {
        return InputTable{at<const char*>(values), columns, row_stride, column_stride, whole};
      }));

  module.def(
      "run_compiled",
      [](std::uintptr_t entry, Index count, Key key, Index first_row, std::uintptr_t rows,
         std::uintptr_t items, std::uintptr_t offsets, std::vector<InputTable> inputs,
         std::uintptr_t outputs, std::vector<Index> shape) {
        return run_compiled({at<CompiledEntry>(entry), count, key, first_row, at<Index*>(rows),
                             at<Index*>(items), at<Index*>(offsets), inputs, at<double*>(outputs),
                             shape});
      },
      without_gil);
  module.def("instruction_sets", instruction_sets);
  module.def("find_kernel", find_kernel, py::return_value_policy::reference);
  module.def("launch", launch, without_gil);
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def(
      "run_callback",
      [](std::uintptr_t function, std::uintptr_t argument, Index tasks) {
        const auto callback = reinterpret_cast<void (*)(void*, Index)>(function);
        parallel_for(tasks, [&](Index task) { callback(reinterpret_cast<void*>(argument), task); });
      },
      without_gil);
}
