// Bindings, without logic. abi_fast/_native.pyi describes them.
#include <pybind11/numpy.h>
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

template <class Pointer>
std::uintptr_t address(Pointer pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

PYBIND11_MODULE(_native, module) {
  const py::call_guard<py::gil_scoped_release> without_gil;

  py::class_<Kernel>(module, "Kernel")
      .def_readonly("declaration", &Kernel::declaration)
      .def_property_readonly("address", [](const Kernel& kernel) { return address(&kernel); });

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
  // Tuples, because making an instance of a bound class would cost as much as a small kernel.
  module.def(
      "launch",
      [](const std::vector<std::tuple<const Kernel*, std::string, Index, Index>>& tuples,
         Index groups, Index repeats) {
        std::vector<Call> calls;
        for (const auto& [kernel, arguments, tasks, scratch] : tuples)
          calls.push_back({kernel, arguments, tasks, scratch});
        launch(calls, groups, repeats);
      },
      without_gil);
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("limit_default_threads", limit_default_threads);
  module.def("address_of", [](const py::array& array) { return address(array.data()); });
  module.attr("run_on_caller_address") = address(run_on_caller);
}
