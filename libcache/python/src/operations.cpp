#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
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

  HitMask hit_mask(nb::handle hits) {
    if (hits.is_none()) return {};
    const HitMask mask = arguments.output("hits", hits).words();
    require(mask.size >= mask_words(keys.size()), "hits has ", mask.size, " words, but ",
            mask_words(keys.size()), " are needed");
    return mask;
  }

  template <class Operation>
  void run(Operation operation) {
    self.run(arguments, operation);
  }

  /// `check(context)` refuses what else would fail the commit.
  template <class Check>
  void start(BoundTicket& ticket, Check check) {
    run([&](Context& context) {
      check(context);
      ticket.start(context, arguments.device_stream(), keys);
    });
  }

  /// Runs `operation(context, ticket)`, which uses `arrays`.
  template <class Operation, class... Arrays>
  void commit(BoundTicket& ticket, Operation operation, Arrays... arrays) {
    std::shared_ptr<const StreamMark> elsewhere;
    run([&](Context& context) {
      elsewhere = ticket.commit(context, arguments.device_stream(), keys,
                                [&](Ticket& started) { operation(context, started); });
    });
    if (elsewhere) self.held_arrays.hold(nb::make_tuple(arrays...), std::move(elsewhere));
    self.held_arrays.release_finished();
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

void find(BoundTable& self, nb::handle keys, nb::handle out, nb::handle hits, Counts counts,
          BoundTicket* ticket) {
  Call call(self, keys, std::move(counts));
  const Rows rows = call.stored_rows(call.arguments.output("out", out));
  const HitMask mask = call.hit_mask(hits);
  if (ticket == nullptr) {
    return call.run([&](Context& context) { context.find(call.keys, rows, mask); });
  }
  const auto commit = [&](Context& context, Ticket& started) {
    context.commit_find(started, rows, mask);
  };
  call.commit(*ticket, commit, keys, out, hits);
}

void start_find(BoundTable& self, nb::handle keys, nb::handle out, nb::handle hits, Counts counts,
                BoundTicket& ticket) {
  Call call(self, keys, std::move(counts));
  if (!out.is_none()) call.stored_rows(call.arguments.output("out", out));
  const bool has_hits = !call.hit_mask(hits).empty();
  call.start(ticket, [&](Context&) {
    const bool fills_misses = self.backing_tables != 0 || self.table.source() != nullptr;
    require(has_hits || fills_misses || call.keys.size() == 0,
            "hits is required, since missed rows are not filled");
  });
}

void peek(BoundTable& self, nb::handle keys, nb::handle out, nb::handle hits, Counts counts) {
  Call call(self, keys, std::move(counts));
  const Rows rows = call.stored_rows(call.arguments.output("out", out));
  const HitMask mask = call.hit_mask(hits);
  call.run([&](Context& context) { context.peek(call.keys, rows, mask); });
}

PoolingType pooling_type(std::string_view mode, bool weighted) {
  if (mode == "sum") return weighted ? PoolingType::weighted_sum : PoolingType::sum;
  if (mode == "mean") return weighted ? PoolingType::weighted_mean : PoolingType::mean;
  require(mode == "concatenate", "mode must be sum, mean or concatenate, not '", mode, "'");
  return PoolingType::concatenate;
}

/// Without offsets, the bags share the keys equally.
Pooling pooling_of(Call& call, std::size_t bags, std::string_view mode, nb::handle offsets,
                   nb::handle weights) {
  Pooling pooling{.type = pooling_type(mode, !weights.is_none())};
  if (!offsets.is_none()) {
    pooling.offsets = call.arguments.input("offsets", offsets).indices();
    require(pooling.offsets.size == bags + 1, "offsets has ", pooling.offsets.size,
            " entries, but ", bags, " bags need ", bags + 1);
  } else if (bags != 0) {
    pooling.hotness = call.keys.size() / bags;
    require(pooling.hotness != 0, "keys: without offsets, a bag needs at least one key");
  }
  if (!weights.is_none()) {
    require(pooling.type != PoolingType::concatenate, "mode 'concatenate' takes no weights");
    const Array factors = call.arguments.input("weights", weights);
    pooling.weight_dtype = factors.float_dtype();
    pooling.weights = factors.scalars();
    require(factors.size() == call.keys.size(), "weights has ", factors.size(),
            " entries, but there are ", call.keys.size(), " keys");
  }
  return pooling;
}

void pool(BoundTable& self, nb::handle keys, nb::handle out, std::string_view mode,
          nb::handle offsets, nb::handle weights, Counts counts, BoundTicket* ticket) {
  Call call(self, keys, std::move(counts));
  const Array output = call.arguments.output("out", out);
  const Rows pooled = output.rows();
  Pooling pooling = pooling_of(call, pooled.count, mode, offsets, weights);
  pooling.output_dtype = output.float_dtype();
  if (ticket == nullptr) {
    return call.run([&](Context& context) { context.find_and_pool(call.keys, pooling, pooled); });
  }
  const auto commit = [&](Context& context, Ticket& started) {
    context.commit_find_and_pool(started, pooling, pooled);
  };
  call.commit(*ticket, commit, keys, out, offsets, weights);
}

void start_pool(BoundTable& self, nb::handle keys, nb::handle out, std::size_t bags,
                std::string_view mode, nb::handle offsets, nb::handle weights, Counts counts,
                BoundTicket& ticket) {
  Call call(self, keys, std::move(counts));
  if (!out.is_none()) {
    const Array output = call.arguments.output("out", out);
    output.rows();
    output.float_dtype();
  }
  pooling_of(call, bags, mode, offsets, weights);
  // A lookup of nothing is refused by a table that cannot pool.
  call.start(ticket, [](Context& context) { context.find_and_pool({}, {}, {}); });
}

/// `output` tells the current stream.
void join(BoundTable& self, BoundTicket& ticket, nb::handle output) {
  Arguments arguments(self.device_id);
  arguments.input("out", output);
  const ReleasedGil released;
  ticket.join(arguments.device_stream());
}

void check(BoundTable& self, BoundTicket& ticket) {
  if (self.is_open()) return self.use([&] { ticket.check(); });
  ticket.check();  // It knows its outcome, or the GIL keeps it from being detached meanwhile.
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

void bind_operations(nb::module_& module, nb::class_<BoundTable>& table) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::class_<BoundTicket>(module, "Ticket").def("__init__", [](BoundTicket* place, BoundTable& of) {
    new (place) BoundTicket(of.tickets, of.device_id);
  });
  table.def("find", find, given, given, optional, given, optional)
      .def("start_find", start_find, given, optional, optional, given, given)
      .def("peek", peek)
      .def("pool", pool, given, given, given, optional, optional, given, optional)
      .def("start_pool", start_pool, given, optional, given, given, optional, optional, given,
           given)
      .def("join", join)
      .def("check", check)
      .def("insert", insert, given, optional, given, optional, optional, given)
      .def("update", update)
      .def("accumulate", accumulate)
      .def("erase", erase);
}

}  // namespace hotrow::python
