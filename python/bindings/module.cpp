#include "python/bindings/module.h"

#include "local_tensor/profile.h"
#include "reports/option_values.h"
#include "reports/profile_json.h"
#include "reports/report_json.h"

namespace rankcheck::python {

nb::object to_python(const Json& json) {
  return nb::module_::import_("json").attr("loads")(json_text(json));
}

Json from_python(nb::handle object) {
  return parse_json(nb::cast<std::string>(nb::module_::import_("json").attr("dumps")(object)));
}

}  // namespace rankcheck::python

NB_MODULE(_core, module) {
  using namespace rankcheck;
  using namespace rankcheck::python;
  // A rank that is stuck in native code keeps its objects until the process ends.
  nb::set_leak_warnings(false);
  // Translators are tried from the last to the first.
  const nb::exception<BadInput> bad_input(module, "BadInput", PyExc_ValueError);
  const nb::exception<OutOfMemory> out_of_memory(module, "OutOfMemory", bad_input);
  const nb::exception<Unsupported> unsupported(module, "Unsupported", PyExc_RuntimeError);
  const nb::exception<CannotRun> cannot_run(module, "CannotRun", PyExc_RuntimeError);

  module.attr("version") = version();

  module.attr("dtype_names") = std::vector(dtype_names.begin(), dtype_names.end());
  module.attr("profile_names") = std::vector(profile_names.begin(), profile_names.end());
  module.def(
      "load_profile",
      [](const std::string& text) { return to_python(profile_json(load_profile(text))); },
      "text"_a);
  module.def(
      "parse_seconds",
      [](std::string_view option, std::string_view text) {
        return parse_duration(option, text).count();
      },
      "option"_a, "text"_a);
  module.def("parse_interval", &parse_interval, "option"_a, "text"_a, "least"_a, "most"_a);
  bind_tensor(module);
  bind_simulation(module);
  bind_turn(module);
  bind_report(module);
  bind_search(module);
}
