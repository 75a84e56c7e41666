#pragma once

// What the files of the module `rankcheck._core` share. `rankcheck/_core.pyi` documents the module.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "reports/json.h"

namespace rankcheck::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

/// Between JSON and the dicts, lists and scalars of Python.
nb::object to_python(const Json& json);
Json from_python(nb::handle object);

void bind_tensor(nb::module_& module);
void bind_simulation(nb::module_& module);
void bind_turn(nb::module_& module);
void bind_report(nb::module_& module);
void bind_search(nb::module_& module);

}  // namespace rankcheck::python
