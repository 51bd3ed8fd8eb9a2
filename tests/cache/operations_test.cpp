#include <algorithm>
#include <cstring>

#include "cache/rig.hpp"
#include "hostsim/verify/checker.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

using Hits = std::vector<int>;

ENGINE_CASE("all keys of a lookup see the contents from before it, and a row is fetched once") {
  Rig rig(mode, 100);
  const Found cold = rig.session.find({5, 5, 9, 5});
  CHECK(cold.rows == Values{5, 5, 9, 5});
  CHECK(cold.hits == Hits{0, 0, 0, 0});
  CHECK(rig.session.find({9, 6, 5}).hits == Hits{1, 0, 1});
  CHECK(rig.table.counters() ==
        Counters{.batches = 2, .hits = 2, .misses = 5, .fetched_rows = 3, .admitted = 3});
  CHECK(rig.session.context().counters() == rig.table.counters());
  CHECK(Session(rig.table).context().counters() == Counters{});
  CHECK(rig.table.size() == 3);
  CHECK(std::ranges::is_permutation(rig.session.context().keys(), std::vector<RowId>{5, 6, 9}));
}

ENGINE_CASE("a set bit skips its key, and padding is zeroed and not counted") {
  Rig rig(mode, 0);
  Session& session = rig.session;
  session.insert({1, 2}, {10, 20});
  const auto keys = session.array(std::vector<std::int32_t>{1, 2, 3, -1});
  const auto rows = session.row_array(Values(4, kUntouched));
  const auto mask = session.array(std::vector<std::uint64_t>{0b1000'0001});
  session.context().find(keys.span(), session.rows_in(rows), mask.span());
  session.context().wait();
  CHECK(session.read_rows(rows) == Values{kUntouched, 20, kUntouched, 0});
  CHECK(mask.read()[0] == 0b1000'0011);
  CHECK(rig.table.counters().keys() == 2);
}

ENGINE_CASE("4,096 copies of a key go through every write") {
  const KeyList sevens(4096, 7);
  const Values rising = values_of(key_range(1, 4096));
  Rig alone(mode, 0);
  alone.session.insert(sevens, rising);
  CHECK(alone.session.peek({7}).rows == Values{4096});
  CHECK(alone.table.counters().admitted == 1);

  Rig rig(mode, 10);
  rig.session.prefetch(sevens);
  rig.session.update(sevens, rising);
  CHECK(rig.session.peek({7}).rows == Values{4096});
  CHECK(rig.backing.values()[7] == 4096);
  rig.session.accumulate(sevens, Values(4096, 1));
  CHECK(rig.session.peek({7}).rows == Values{8192});
  CHECK(rig.backing.values()[7] == 8192);
  rig.session.erase(sevens);
  CHECK(rig.table.size() == 0);
  CHECK(rig.backing.values()[7] == 8192);
}

ENGINE_CASE("an update admits nothing, and writes through unless that is disabled") {
  for (const bool disabled : {false, true}) {
    Config config = small_config(mode);
    config.disable_uvm_update = disabled;
    config.max_modify_size = 2;
    Rig rig(mode, 4, config);
    rig.session.prefetch({1});
    rig.session.update({1, 2, 3, -1, 1}, {10, 20, 30, 40, 50});
    CHECK(rig.session.peek({1, 2, 3}).rows == Values{50, kUntouched, kUntouched});
    CHECK(rig.backing.values() == (disabled ? Values{0, 1, 2, 3} : Values{0, 50, 20, 30}));
  }
}

ENGINE_CASE("an insert returns what it evicted") {
  Config config = small_config(mode);
  config.capacity = kWays;
  Rig rig(mode, 0, config);
  rig.session.insert(key_range(100, 16), values_of(key_range(200, 16)));
  const auto ids = rig.session.array(std::vector<RowId>(3));
  const auto rows = rig.session.row_array(Values(3, kUntouched));
  // Key 115 went in first, so it would be the victim were it not in the batch.
  rig.session.insert({7, 115, 7}, {1, 2, 3}, {false, ids.span(), rig.session.rows_in(rows)});
  CHECK(ids.read() == std::vector<RowId>{rig.table.padding_id(), rig.table.padding_id(), 114});
  CHECK(rig.session.read_rows(rows) == Values{kUntouched, kUntouched, 214});
  CHECK(rig.session.peek({7, 115, 114}).rows == Values{3, 2, kUntouched});
  CHECK(rig.table.counters() == Counters{.admitted = 17, .present = 1, .evicted = 1});
}

ENGINE_CASE("every key but invalid_key is an ordinary one") {
  const KeyList keys{0, -1, 1, -2, INT64_MIN, INT64_MAX};
  for (const std::int64_t invalid_key : {-1, 0}) {
    Config config = small_config(mode);
    config.invalid_key = invalid_key;
    Rig rig(mode, 0, config);
    CHECK(rig.session.find(keys).hits == Hits(6, 0));
    Values rows{1, 2, 3, 4, 5, 6};
    rig.session.insert(keys, rows);
    rows[-invalid_key] = 0;
    CHECK(rig.session.find(keys).rows == rows);
    CHECK(rig.table.size() == 5);
  }
}

ENGINE_CASE("a batch may have no keys, and a bag too") {
  Rig rig(mode, 8);
  Context& context = rig.session.context();
  context.find({}, {});
  context.peek({}, {}, {});
  context.find_and_pool({}, {}, {});
  context.insert({}, {});
  context.insert_from_uvm({});
  context.update({}, {});
  context.update_accumulate({}, {}, Dtype::float32);
  context.erase({});
  CHECK(rig.session.pool({}, {0, 0, 0}, PoolingType::mean).rows == Values{0, 0});
  CHECK(rig.table.counters() == Counters{});
  CHECK(rig.table.counters().hit_rate() == 0);
  CHECK(rig.session.pool({2, 5}, {0, 0, 2, 2}, PoolingType::mean).rows == Values{0, 3.5, 0});
}

ENGINE_CASE("each pooling type gives its known answer") {
  Rig rig(mode, 8);
  Session& session = rig.session;
  CHECK(session.pool({1}, {0, 1}).rows == Values{1});
  CHECK(rig.table.counters().misses == 1);
  CHECK(session.pool({1, 3}, {0, 1, 2}, PoolingType::concatenate).rows == Values{1, 3});
  CHECK(session.pool({1, -1, 3, -1}, {0, 3, 4}, PoolingType::mean).rows == Values{2, 0});
  CHECK(session.pool({1, 3}, {0, 2}, PoolingType::weighted_sum, {1, 3}).rows == Values{10});
  CHECK(session.pool({1, 3, 1, 3}, {0, 2, 4}, PoolingType::weighted_mean, {1, 3, 1, -1}).rows ==
        Values{2.5, 0});

  // Added to 2^24 one at a time, ones vanish; those of the second run are summed first.
  Values weights(108, 1);
  weights[0] = 0x1p24F;
  CHECK(session.pool(KeyList(108, 1), {0, 108}, PoolingType::weighted_sum, weights).rows ==
        Values{0x1p24F + 44});
}

ENGINE_CASE("each row format decodes to its known answer") {
  struct Example {
    Dtype dtype;
    std::vector<std::uint8_t> bytes;
    Values values;
  };
  const Example examples[] = {
      {Dtype::float16, {0x00, 0x3C, 0x01, 0x80}, {1, -0x1p-24F}},
      {Dtype::bfloat, {0x80, 0x3F, 0x20, 0xC0}, {1, -2.5}},
      {Dtype::qint8_rowwise_f32, {0, 1, 0xFE, 0x7F, 0, 0, 0, 0x3F}, {0, 0.5, -1, 63.5}},
      {Dtype::qint8_rowwise_f16, {0, 1, 0xFE, 0x7F, 0, 0x38}, {0, 0.5, -1, 63.5}},
      {Dtype::quint8_rowwise_f32,
       {0, 1, 2, 0xFF, 0, 0, 0, 0x3F, 0, 0, 0x80, 0xBF},
       {-1, -0.5, 0, 126.5}},
      {Dtype::quint8_rowwise_f16, {0, 1, 2, 0xFF, 0, 0x38, 0, 0xBC}, {-1, -0.5, 0, 126.5}},
      {Dtype::quint4_rowwise_f16, {0x21, 0xF3, 0, 0x38, 0, 0xBC}, {-0.5, 0, 0.5, 6.5}},
      {Dtype::int8_norm, {0x40, 0x80}, {0.5, -1}},
      {Dtype::uint8_norm, {0x40, 0x80}, {0.25, 0.5}},
  };
  for (const Example& example : examples) {
    INFO(name_of(example.dtype));
    Config config = small_config(mode);
    config.value_dtype = example.dtype;
    config.row_size_in_bytes = example.bytes.size();
    const Array row(example.bytes, mode.space(), nullptr);
    const Table table(config,
                      {mode.engine, {read_only_table(rows_of(row.span(), example.bytes.size()))}});
    const KeyList key{0};
    Values decoded(example.values.size());
    table.make_context().find_and_pool(host_span(key), {.type = PoolingType::concatenate},
                                       rows_of(host_span(decoded), decoded.size()));
    CHECK(decoded == example.values);
  }
}

ENGINE_CASE("inserts that reach most sets match the reference, evenly spread or crowded") {
  constexpr std::uint32_t kSets = 333;
  for (const std::size_t table_rows : {0, 40000}) {
    Config config = small_config(mode);
    config.capacity = kSets * kWays;
    const Backing backing(table_rows, config);
    Checker checker(config, {mode.engine, backing.tables()});
    const Geometry geometry = make_geometry(config.capacity, config.seed, table_rows);
    std::uint64_t draws = 0;
    for (const std::size_t count : {200, 333, 5000, 700, 9000, 200, 700}) {
      for (const std::uint32_t reached_sets : {kSets, kSets, 20U}) {
        Step step{.kind = OperationKind::insert,
                  .follow_heuristic = draws % 3 == 0,
                  .report_evicted_ids = count != 333,
                  .report_evicted_rows = count > 333};
        while (step.keys.size() < count) {
          const RowId id = mix64(++draws) % 40000;
          if (geometry.place_of(id).set < reached_sets)
            step.keys.push_back(static_cast<std::int64_t>(id));
        }
        step.values.resize(table_rows == 0 ? count * config.row_size_in_bytes : 0);
        for (std::byte& byte : step.values) byte = static_cast<std::byte>(mix64(++draws));
        INFO(count, " keys in ", reached_sets, " sets, over ", table_rows, " rows");
        REQUIRE(checker.run(step).value_or(Mismatch{}).message == "");
        REQUIRE(checker.run(Step{.keys = step.keys}).value_or(Mismatch{}).message == "");
      }
    }
    CHECK(checker.check_contents().value_or(Mismatch{}).message == "");
    CHECK(checker.table().counters().evicted > config.capacity);
  }
}

ENGINE_CASE("large: every width of every format matches the reference, aligned or not") {
  for (std::size_t format = 0; format < kDtypeCount; ++format) {
    for (std::size_t elements : {1, 2, 3, 4, 31, 33, 127, 129, 257, 2049}) {
      Config config = small_config(mode);
      config.value_dtype = static_cast<Dtype>(format);
      while (bytes_in_row(config.value_dtype, elements) % 2 != 0) ++elements;
      const std::size_t row_bytes = config.row_size_in_bytes =
          bytes_in_row(config.value_dtype, elements);
      config.max_batch = 8;
      INFO(name_of(config.value_dtype), " rows of ", row_bytes, " bytes");
      std::vector<std::byte> bytes(4 * row_bytes);
      for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(mix64(i));
      const Array memory(bytes, mode.space(), nullptr);
      Checker checker(config, {mode.engine, {writable_table(rows_of(memory.span(), row_bytes))}});

      std::vector<Step> steps;
      for (const Placement at :
           {Placement{}, Placement{.gap = 4}, Placement{.shift = 1, .gap = 1}}) {
        steps.push_back({.kind = OperationKind::erase, .keys = {1}});
        steps.push_back({.keys = {3, 1, -1, 3}, .placement = at});
        steps.push_back({.kind = OperationKind::update,
                         .keys = {2, 3, 0, 2},
                         .values = bytes,
                         .placement = at});
        if (!is_decodable(config.value_dtype)) continue;
        steps.push_back({.kind = OperationKind::find_and_pool,
                         .keys = {0, 1, 2, 3},
                         .hotness = 2,
                         .output_dtype = static_cast<Dtype>(1 + steps.size() % 3),
                         .placement = at});
      }
      CHECK(checker.run(steps).value_or(Mismatch{}).message == "");
      CHECK(checker.check_contents().value_or(Mismatch{}).message == "");
    }
  }
}

ENGINE_CASE("dense and sparse tables share a cache and are counted apart") {
  const Config config = small_config(mode);
  const Backing dense(4, config);
  const Backing sparse(3, config);
  KeyList ids{INT64_MIN, 2, 1LL << 40};
  TableOptions options{mode.engine, {dense.tables()[0], sparse.tables()[0]}};
  options.backing[1].sparse_ids = host_span(ids);
  const Table table(config, options);
  Session session(table);
  const auto keys = session.array(KeyList{2, 2, 3, 2, 1LL << 40});
  const auto rows = session.row_array(Values(5));
  const std::vector<std::size_t> ends{3, 5};
  for (int i = 0; i < 2; ++i) session.context().find({keys.span(), ends}, session.rows_in(rows));
  session.context().wait();
  CHECK(session.read_rows(rows) == Values{2, 2, 3, 1, 2});
  CHECK(table.status().tables == std::vector<TableCounters>{{3, 3, 2}, {2, 2, 2}});
  CHECK(table.key_of(6).table == 1);
  CHECK(table.key_of(6).key == 1LL << 40);

  CHECK_REFUSED(session.context().erase(keys.span()), "table_ends");
  ids[0] = 2;
  CHECK_REFUSED(Table(config, options), "sparse_ids");
}

ENGINE_CASE("large: table, cache and output may each pass 4 GiB") {
  if (mode.engine == EngineKind::reference) return;  // It would touch all of its cache.
  constexpr std::size_t kRowBytes = 4096;
  constexpr std::size_t kRowsIn4GiB = 1 << 20;
  constexpr std::size_t kRows = kRowsIn4GiB + (1 << 16);
  const Buffer<std::byte> backing(kRows * kRowBytes, mode.space());
  const Buffer<std::byte> output(kRows * kRowBytes, mode.space());
  const Rows rows = rows_of(backing.span(), kRowBytes);
  const Rows last_output = rows_of(output.span(), kRowBytes).slice(kRows - 1, 1);
  Config config{
      .capacity = kRows, .row_size_in_bytes = kRowBytes, .modify_on_gpu = mode.modify_on_gpu};
  while (geometry_for(config).place_of(kRows - 1).set * kWays < kRowsIn4GiB) ++config.seed;
  const Table table(config, {mode.engine, {writable_table(rows)}});
  Session session(table);

  // On the host all keys but the last are masked, so that few pages are touched.
  std::vector<std::uint64_t> words(mask_words(kRows), mode.on_gpu() ? 0 : ~std::uint64_t{0});
  words.back() >>= 1;
  const auto keys = session.array(KeyList(kRows, kRows - 1));
  const auto read = [&](Rows row) {
    Values elements(kRowBytes / sizeof(float));
    copy(row, rows_of(host_span(elements), elements.size()), session.stream());
    return condensed(elements, elements.size())[0];
  };
  for (const float value : {1.0F, 2.0F}) {
    session.update({kRows - 1}, {value});
    const auto mask = session.array(words);
    session.context().find(keys.span(), rows_of(output.span(), kRowBytes), mask.span());
    session.context().wait();
    CHECK(read(last_output) == value);
    CHECK(read(rows.slice(kRows - 1, 1)) == value);
    CHECK(mask_bit(mask.read().data(), kRows - 1) == (value == 2));
  }
}

}  // namespace
}  // namespace hotrow::test
