#include <deque>
#include <list>

#include "cache/request.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow::test {
namespace {

/// More keys than a small lookup has, so that a ticket fetches.
constexpr std::size_t kMany = 3000;

Config threaded_config(const Mode& mode, int threads = 2) {
  Config config = small_config(mode);
  config.host_threads = threads;
  return config;
}

ENGINE_CASE("twelve open tickets give the rows, counters and contents of plain lookups") {
  for (const int threads : {0, 2}) {
    Rig ahead(mode, 4 * kMany, threaded_config(mode, threads));
    Rig plain(mode, 4 * kMany, threaded_config(mode, threads));
    const auto batch = [](std::size_t number) {
      return key_range(static_cast<std::int64_t>(17 * number), number % 3 == 0 ? 20 : kMany);
    };
    std::deque<Request> open;
    for (std::size_t number = 0; number < 30; ++number) {
      while (open.size() < 12) open.emplace_back(ahead.session, batch(number + open.size()));
      CHECK(open.front().commit(ahead.session) == plain.session.find(batch(number)).rows);
      open.pop_front();
    }
    open.clear();
    CHECK(ahead.table.counters() == plain.table.counters());
    CHECK((ahead.session.context().image() == plain.session.context().image()));
    CHECK(ahead.session.find(batch(1)).rows == values_of(batch(1)));
  }
}

ENGINE_CASE("a ticket sees the writes between its start and its commit") {
  Rig rig(mode, kMany, threaded_config(mode));
  const KeyList keys = key_range(0, kMany);
  Values expected = values_of(keys);
  Request request(rig.session, keys);
  Session writer(rig.table);
  writer.update({5, 2000}, {-5, -2000});
  writer.accumulate({7, 7}, {0.5, 0.25});
  expected[5] = -5, expected[2000] = -2000, expected[7] = 7.75;
  CHECK(request.commit(writer) == expected);
  CHECK(rig.session.find(keys).rows == expected);
}

ENGINE_CASE("a ticket sees a refresh, and keys that have changed since its start") {
  Values table = expanded(values_of(key_range(0, 2 * kMany)), 4);
  const Table cache(threaded_config(mode),
                    {mode.engine, {writable_table(rows_of(host_span(table), 4))}});
  Session session(cache);
  Request refreshed(session, key_range(0, kMany));
  session.find(key_range(0, kMany));  // The fetch has long read its rows after this.
  for (float& value : table) value += 1;
  session.context().refresh();
  CHECK(refreshed.commit(session) == values_of(key_range(1, kMany)));

  Request changed(session, key_range(0, kMany));
  changed.keys.write(key_range(kMany, kMany));
  CHECK(changed.commit(session) == values_of(key_range(kMany + 1, kMany)));
}

ENGINE_CASE("each ticket has its own fault, which no other call throws") {
  Rig rig(mode, 100);
  Request bad(rig.session, {1, 100, 2});
  Request good(rig.session, {3});
  CHECK_REFUSED(bad.ticket.check(), "committed");
  CHECK(bad.commit(rig.session) == Values{1, 0, 2});
  CHECK(good.commit(rig.session) == Values{3});
  CHECK_NOTHROW(good.ticket.check());
  CHECK(rig.session.find({4}).fault.empty());
  for (int time = 0; time < 2; ++time)
    CHECK_THROWS_WITH_AS(bad.ticket.check(), doctest::Contains("key 100 at position 1"), DataError);
}

ENGINE_CASE("a ticket is committed once, on its own table, and survives a refused commit") {
  Rig rig(mode, 100);
  Rig other(mode, 100);
  Request request(rig.session, {1, 2});
  CHECK_REFUSED(request.commit(other.session), "not one of this table");
  CHECK_REFUSED(rig.session.context().commit_find(request.ticket, {}), "rows");
  CHECK(request.commit(rig.session) == Values{1, 2});
  CHECK_REFUSED(request.commit(rig.session), "already");
}

ENGINE_CASE("a ticket may outlive its context and its table's handle") {
  const Config config = threaded_config(mode);
  const Backing backing(kMany, config);
  const Array keys(key_range(0, kMany), mode.space(), nullptr);
  const Array rows(Values(4 * kMany), mode.space(), nullptr);
  std::list<Ticket> tickets;
  {
    Context context = Table(config, {mode.engine, backing.tables()}).make_context();
    for (int i = 0; i < 2; ++i) tickets.push_back(context.start(keys.span()));
    context.commit_find(tickets.front(), rows_of(rows.span(), 4));
  }
  CHECK_NOTHROW(tickets.front().check());
  CHECK(condensed(rows.read(), 4) == backing.values());
}

}  // namespace
}  // namespace hotrow::test
