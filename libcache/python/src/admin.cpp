#include <nanobind/stl/string.h>

#include "bound_table.hpp"
#include "hotrow/admin/recorder.hpp"
#include "hotrow/admin/server.hpp"
#include "hotrow/admin/snapshot.hpp"

namespace hotrow::python {
namespace {

io::IfExists if_exists(bool overwrite) {
  return overwrite ? io::IfExists::replace : io::IfExists::refuse;
}

nb::dict save(BoundTable& self, const std::string& path, bool overwrite) {
  admin::Saved saved;
  self.run_between_calls(
      [&](Context&) { saved = admin::save_snapshot(self.table, path, if_exists(overwrite)); });
  nb::dict result;
  result["keys"] = saved.keys;
  result["file_bytes"] = saved.file_bytes;
  return result;
}

nb::dict load(BoundTable& self, const std::string& path) {
  admin::Loaded loaded;
  self.run_between_calls([&](Context&) { loaded = admin::load_snapshot(self.table, path); });
  nb::dict result;
  result["keys"] = loaded.keys;
  result["loaded"] = loaded.loaded;
  result["unknown"] = loaded.unknown;
  return result;
}

}  // namespace

void bind_admin(nb::module_& module, nb::class_<BoundTable>& table) {
  using admin::Recorder;
  using admin::Server;
  const nb::call_guard<nb::gil_scoped_release> released;
  const nb::keep_alive<1, 2> keeps_table;

  table.def("save", save).def("load", load);
  module.def("default_socket_path", admin::default_socket_path);

  nb::class_<Recorder>(module, "Recorder")
      .def(
          "__init__",
          [](Recorder* place, BoundTable& of, const std::string& path, bool overwrite) {
            of.lanes.wait();
            new (place) Recorder(of.table, path, {.if_exists = if_exists(overwrite)});
          },
          keeps_table, released)
      .def("stop", [](Recorder& self) { self.stop(); }, released);

  // The server ends with its last reference.
  nb::class_<Server>(module, "Server")
      .def(
          "__init__",
          [](Server* place, BoundTable& of, const std::string& socket, const std::string& tcp,
             const std::string& token, const std::string& metrics, const std::string& tcp_folder) {
            new (place) Server(of.table, {.socket = socket,
                                          .tcp = tcp,
                                          .token = token,
                                          .metrics = metrics,
                                          .tcp_folder = tcp_folder});
          },
          keeps_table, released)
      .def_prop_ro("tcp_port", &Server::tcp_port)
      .def_prop_ro("metrics_port", &Server::metrics_port);
}

}  // namespace hotrow::python
