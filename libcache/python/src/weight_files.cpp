#include "weight_files.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/unique_ptr.h>

#include <algorithm>
#include <bit>

#include "capture.hpp"
#include "gil.hpp"
#include "hotrow/memory/residency.hpp"

namespace hotrow::python {
namespace {

namespace nb = nanobind;

/// An array that keeps `owner` alive.
template <class Owner>
auto array_of(std::span<std::byte> bytes, Owner owner) {
  const nb::capsule capsule(new Owner(std::move(owner)),
                            [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return nb::ndarray<nb::numpy, std::uint8_t>(bytes.data(), {bytes.size()}, capsule);
}

}  // namespace

WeightFiles::WeightFiles(const std::vector<WeightFile*>& files, TableOptions& options)
    : files_(files) {
  std::erase(files_, nullptr);
  if (!files_.empty()) shared_ = std::make_unique<Shared>();
  if (std::ranges::none_of(files_, &WeightFile::is_writable)) return;
  options.on_update = [files](std::size_t table, std::span<const std::int64_t> rows) {
    if (files[table] != nullptr) files[table]->note_update(rows);
  };
}

std::vector<std::unique_lock<std::mutex>> WeightFiles::hold() const {
  std::vector<std::unique_lock<std::mutex>> locks;
  // The newest first, as a fork takes them.
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    if ((*file)->is_writable()) locks.push_back((*file)->hold());
  }
  return locks;
}

void WeightFiles::check() const {
  for (WeightFile* file : files_) file->check();
}

void WeightFiles::follow(Context& context, Stream stream) {
  check();
  const bool is_behind =
      std::ranges::any_of(files_, &WeightFile::is_behind) || shared_->cache_is_behind;
  if (!is_behind || capture_id(stream) != 0) return;
  const std::scoped_lock lock(shared_->mutex);
  for (WeightFile* file : files_) {
    if (!file->is_behind()) continue;
    shared_->cache_is_behind = true;
    file->follow();
  }
  if (!shared_->cache_is_behind) return;
  context.refresh();
  context.wait();
  shared_->cache_is_behind = false;
}

void bind_weight_file(nb::module_& module) {
  using View = WeightFile::View;
  using Writes = WeightFile::Writes;
  nb::enum_<View>(module, "View")
      .value("borrowed", View::borrowed)
      .value("shared", View::shared)
      .value("copied", View::copied);
  nb::enum_<Writes>(module, "Writes")
      .value("never", Writes::never)
      .value("on_flush", Writes::on_flush)
      .value("at_once", Writes::at_once);
  const nb::call_guard<ReleasedGil> released;
  module.def("can_map_read_only", can_map_read_only);
  nb::class_<WeightFile>(module, "WeightFile")
      .def_static("open",
                  [](std::uintptr_t address, std::size_t count, std::size_t row_bytes,
                     std::size_t stride, View view, Writes writes, bool on_gpu) {
                    const ReleasedGil released;
                    return WeightFile::open(
                        {std::bit_cast<const std::byte*>(address), count, row_bytes, stride}, view,
                        writes, on_gpu);
                  })
      .def("bytes",
           [](nb::pointer_and_handle<WeightFile> self) {
             const Rows rows = self.p->rows();
             return array_of({rows.data, rows.extent()}, nb::borrow(self.h));
           })
      .def("private_bytes",
           [](const WeightFile& self) {
             std::unique_ptr<io::FileMapping> mapping = self.map_private();
             const std::span<std::byte> bytes = mapping->bytes();
             return array_of(bytes, std::move(mapping));
           })
      .def("check", &WeightFile::check)
      .def("equals_given", &WeightFile::equals_given, released)
      .def("note_direct_write", &WeightFile::note_direct_write, released)
      .def("refresh", &WeightFile::refresh, released)
      .def("flush", &WeightFile::flush, released);
}

}  // namespace hotrow::python
