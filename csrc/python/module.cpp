// Bindings, without logic. abi_fast/_native.pyi describes them.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>

#include "cpu/dispatch.h"
#include "cpu/pool.h"

namespace py = pybind11;
using namespace abi_fast;

PYBIND11_MODULE(_native, module) {
  const py::call_guard<py::gil_scoped_release> without_gil;

  py::class_<Kernel>(module, "Kernel").def_readonly("declaration", &Kernel::declaration);
  py::class_<Call>(module, "Call").def(py::init<const Kernel*, std::string, Index, Index>());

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
