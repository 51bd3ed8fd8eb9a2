#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "bound_table.hpp"
#include "hotrow/spec/error.hpp"

// The calls that take arrays. None stands for an optional one that is not given.
namespace hotrow::python {
namespace {

using Counts = std::vector<std::size_t>;

/// What every call starts from.
struct Call {
  Call(BoundTable& self, nb::handle key_array, Counts keys_per_table)
      : self(self),
        arguments(self.device_id),
        table_ends(std::move(keys_per_table)),
        keys(arguments.input("keys", key_array).indices(), table_ends) {
    const std::size_t tables = std::max<std::size_t>(self.backing_tables, 1);
    if (table_ends.empty() && tables == 1) return;
    std::partial_sum(table_ends.begin(), table_ends.end(), table_ends.begin());
    require(table_ends.size() == tables && table_ends.back() == keys.size(),
            "keys_per_table must split ", keys.size(), " keys among ", tables, " tables");
  }

  Rows stored_rows(const Array& array) const { return array.rows(keys.size(), self.element); }

  template <class Operation>
  void run(Operation operation) {
    self.run(arguments, keys.size(), operation);
  }

  template <class Operation>
  void run_update(Operation operation) {
    run([&](Context& context) {
      const auto held = self.files().hold();
      operation(context);
    });
  }

  BoundTable& self;
  Arguments arguments;
  Counts table_ends;
  Keys keys;
};

template <void (Context::*kLookup)(Keys, Rows, HitMask)>
void look_up(BoundTable& self, nb::handle keys, nb::handle out, nb::handle hits, Counts counts) {
  Call call(self, keys, std::move(counts));
  const Rows rows = call.stored_rows(call.arguments.output("out", out));
  const HitMask mask = hits.is_none() ? HitMask{} : call.arguments.output("hits", hits).words();
  call.run([&](Context& context) { (context.*kLookup)(call.keys, rows, mask); });
}

PoolingType pooling_type(std::string_view mode, bool weighted) {
  if (mode == "sum") return weighted ? PoolingType::weighted_sum : PoolingType::sum;
  if (mode == "mean") return weighted ? PoolingType::weighted_mean : PoolingType::mean;
  require(mode == "concatenate", "mode must be sum, mean or concatenate, not '", mode, "'");
  return PoolingType::concatenate;
}

/// Without offsets, the rows of `out` share the keys equally.
void pool(BoundTable& self, nb::handle keys, nb::handle out, std::string_view mode,
          nb::handle offsets, nb::handle weights, Counts counts) {
  Call call(self, keys, std::move(counts));
  const Array output = call.arguments.output("out", out);
  const Rows pooled = output.rows();
  Pooling pooling{.type = pooling_type(mode, !weights.is_none()),
                  .output_dtype = output.float_dtype()};
  if (!offsets.is_none()) {
    pooling.offsets = call.arguments.input("offsets", offsets).indices();
    require(pooling.offsets.size == pooled.count + 1, "offsets has ", pooling.offsets.size,
            " entries, but ", pooled.count, " bags need ", pooled.count + 1);
  } else if (pooled.count != 0) {
    pooling.hotness = call.keys.size() / pooled.count;
    require(pooling.hotness != 0, "keys: without offsets, a bag needs at least one key");
  }
  if (!weights.is_none()) {
    const Array factors = call.arguments.input("weights", weights);
    pooling.weight_dtype = factors.float_dtype();
    pooling.weights = factors.scalars();
    require(factors.size() == call.keys.size(), "weights has ", factors.size(),
            " entries, but there are ", call.keys.size(), " keys");
  }
  call.run([&](Context& context) { context.find_and_pool(call.keys, pooling, pooled); });
}

/// Without rows, they come from the backing table.
void insert(BoundTable& self, nb::handle keys, nb::handle rows, bool follow_heuristic,
            nb::handle evicted_ids, nb::handle evicted_rows, Counts counts) {
  Call call(self, keys, std::move(counts));
  InsertOptions options{.follow_heuristic = follow_heuristic};
  if (!evicted_ids.is_none()) {
    options.evicted_ids = call.arguments.output("evicted_ids", evicted_ids).words();
  }
  if (!evicted_rows.is_none()) {
    options.evicted_rows = call.stored_rows(call.arguments.output("evicted_rows", evicted_rows));
  }
  if (rows.is_none()) {
    call.run([&](Context& context) { context.insert_from_uvm(call.keys, options); });
    return;
  }
  const Rows values = call.stored_rows(call.arguments.input("rows", rows));
  call.run([&](Context& context) { context.insert(call.keys, values, options); });
}

void update(BoundTable& self, nb::handle keys, nb::handle rows, Counts counts) {
  Call call(self, keys, std::move(counts));
  const Rows values = call.stored_rows(call.arguments.input("rows", rows));
  call.run_update([&](Context& context) { context.update(call.keys, values); });
}

void accumulate(BoundTable& self, nb::handle keys, nb::handle deltas, Counts counts) {
  Call call(self, keys, std::move(counts));
  const Array array = call.arguments.input("deltas", deltas);
  const Dtype dtype = array.float_dtype();
  const Rows values = array.rows(call.keys.size(), array.element);
  call.run_update([&](Context& context) { context.update_accumulate(call.keys, values, dtype); });
}

void erase(BoundTable& self, nb::handle keys, Counts counts) {
  Call call(self, keys, std::move(counts));
  call.run([&](Context& context) { context.erase(call.keys); });
}

}  // namespace

void bind_operations(nb::class_<BoundTable>& table) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  table.def("find", look_up<&Context::find>, given, given, optional, given)
      .def("peek", look_up<&Context::peek>, given, given, optional, given)
      .def("pool", pool, given, given, given, optional, optional, given)
      .def("insert", insert, given, optional, given, optional, optional, given)
      .def("update", update)
      .def("accumulate", accumulate)
      .def("erase", erase);
}

}  // namespace hotrow::python
