#include <openssl/ssl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <limits>
#include <random>
#include <thread>

#include "hostsim/replay/seeded_rows.hpp"
#include "hostsim/verify/oracle.hpp"
#include "store/store_rig.hpp"
#include "store/tls.hpp"
#include "support/child.hpp"

namespace hotrow::test {
namespace {

using store::parse_store_url;

constexpr std::size_t kRows = 3000;

/// Seeded lookups and writes on a tiered table, with an oracle that knows every write.
class Traffic {
 public:
  explicit Traffic(const std::string& url) : table(table_on(url)) {}

  static void fill(const std::string& url) {
    connect(url)->write(key_range(0, kRows), seeded_table(kRows, 16).rows());
  }

  /// Low keys are the hot ones.
  Step make_step(OperationKind kind) {
    Step step{.kind = kind, .keys = KeyList(200)};
    for (std::int64_t& key : step.keys) key = random_() % (1 + random_() % kRows);
    step.values.resize(step.keys.size() * 16);
    fill_seeded(rows_of(host_span(step.values), 16), random_());
    return step;
  }

  void write(const Step& step) {
    const ConstRows rows = rows_of(host_span(step.values), 16);
    if (step.kind == OperationKind::update) return context_.update(host_span(step.keys), rows);
    context_.update_accumulate(host_span(step.keys), rows, Dtype::float32);
  }

  /// Counts the rows that are not the oracle's, and in `wrong` those that are not `earlier`'s
  /// either.
  std::size_t find(const KeyList& keys, const Oracle* earlier = nullptr) {
    std::vector<std::byte> output(keys.size() * 16);
    const Rows rows = rows_of(host_span(output), 16);
    context_.find(host_span(keys), rows);
    context_.wait();
    std::size_t behind = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Step one{.keys = {keys[i]}};
      if (!oracle.first_wrong_row(one, rows.slice(i, 1), nullptr)) continue;
      ++behind;
      if (earlier == nullptr || earlier->first_wrong_row(one, rows.slice(i, 1), nullptr)) ++wrong;
    }
    return behind;
  }

  /// A write that fails is repeated before anything is read, since its outcome is unknown.
  void run_round(OperationKind kind = OperationKind::update) {
    if (!unwritten_) unwritten_ = make_step(kind);
    write(*unwritten_);
    oracle.record(*unwritten_);
    unwritten_.reset();
    for (int i = 0; i < 3; ++i) find(make_step(OperationKind::find).keys);
  }

  Table table;
  HostTable first_rows = seeded_table(kRows, 16);
  Oracle oracle{kConfig, std::vector{read_only_table(first_rows.rows())}};
  std::size_t wrong = 0;

 private:
  Context context_ = table.make_context();
  std::mt19937 random_{1};
  std::optional<Step> unwritten_;
};

/// Runs rounds on a thread for as long as it lives.
class Load {
 public:
  explicit Load(Traffic& traffic, OperationKind kind = OperationKind::update)
      : thread_([&traffic, kind, this](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
            ++(failure_of([&] { traffic.run_round(kind); }).empty() ? rounds : failures);
          }
        }) {}

  void wait_for_rounds(int count) const {
    const int goal = rounds + count;
    REQUIRE(eventually([&] { return rounds >= goal; }));
  }

  std::atomic<int> rounds = 0;
  std::atomic<int> failures = 0;

 private:
  std::jthread thread_;
};

/// Moves a slot in the steps that an operator's tools take, and calls `midway` with one key moved.
void move_slot(Cluster& cluster, const std::string& slot, Server& from, Server& to,
               const std::function<void()>& midway) {
  const std::string setslot = "cluster setslot " + slot;
  REQUIRE(to.cli(setslot + " importing " + from.cli("cluster myid")) == "OK");
  REQUIRE(from.cli(setslot + " migrating " + to.cli("cluster myid")) == "OK");
  for (int moved = 0;; ++moved) {
    const std::string key = from.cli("cluster getkeysinslot " + slot + " 1");
    if (key.empty()) break;
    REQUIRE(from.cli(concat("migrate 127.0.0.1 ", to.port(), ' ', key, " 0 30000")) == "OK");
    if (moved == 0) midway();
  }
  const std::string to_owner = setslot + " node " + to.cli("cluster myid");
  to.cli(to_owner);
  for (const Server& node : cluster.nodes) node.cli(to_owner);
}

void check_restart_under_load(const std::string& url, Server& victim) {
  Traffic::fill(url);
  Traffic traffic(url);
  {
    const Load load(traffic);
    load.wait_for_rounds(10);
    CHECK(load.failures == 0);
    victim.kill();
    CHECK(eventually([&] { return load.failures > 0 && !traffic.table.status().tiers->on_track; }));
    victim.start();
    CHECK(eventually([&] { return traffic.table.status().tiers->on_track; }));
    load.wait_for_rounds(10);
  }
  traffic.find(key_range(0, kRows));
  CHECK(traffic.wrong == 0);
  CHECK(traffic.table.status().tiers->flushes >= 1);
  CHECK(traffic.table.size() > 0);
}

/// Signed by its own key. `name` is like `DNS:localhost`.
struct Certificate {
  explicit Certificate(const std::string& name) {
    output_of(concat(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=", name,
        " -addext subjectAltName=", name, " -out ", cert, " -keyout ", key));
  }

  TemporaryFolder folder;
  std::string cert = folder.path("cert");
  std::string key = folder.path("key");
  std::vector<std::string> server_options{"--tls-cert-file",    cert, "--tls-key-file", key,
                                          "--tls-ca-cert-file", cert, "--tls-cluster",  "yes"};
  std::string identity = "?timeout_ms=30000&retries=0&cert=" + cert + "&key=" + key;
};

TEST_CASE("the system's root certificates are found where each system keeps them") {
  const TemporaryFolder root;
  CHECK(store::system_roots(root.path("")).empty());
  for (const std::string file : {"etc/ssl/ca-bundle.pem", "etc/pki/tls/certs/ca-bundle.crt",
                                 "etc/ssl/certs/ca-certificates.crt"}) {
    std::filesystem::create_directories(std::filesystem::path(root.path(file)).parent_path());
    const std::string written = root.write(file, "");
    CHECK(store::system_roots(root.path("")) == written);
  }
}

TEST_CASE("without ca, TLS trusts what the system does") {
  const auto count_roots = [](const std::string& ca) {
    const store::TlsContext context = store::make_tls_context({.tls = true, .ca_file = ca});
    return sk_X509_OBJECT_num(X509_STORE_get0_objects(SSL_CTX_get_cert_store(context.get())));
  };
  if (store::system_roots().empty()) return;
  CHECK(holds_in_child([&] {
    unsetenv("SSL_CERT_FILE");
    return count_roots("") == count_roots(store::system_roots());
  }));
}

TEST_CASE("a store URL is read, and never quoted") {
  const store::StoreOptions options =
      parse_store_url("REDISS://ann:p%25@s/s@[::1]:7000/3?table=items&timeout_ms=50&retries=0");
  CHECK((options.tls && options.user == "ann" && options.password == "p%@s/s"));
  CHECK((options.host == "::1" && options.port == 7000 && options.database == 3));
  CHECK((options.table == "items" && options.timeout.count() == 50 && options.retries == 0));
  CHECK(parse_store_url("redis://h").port == 6379);
  CHECK(parse_store_url("valkey://secret@h/").password == "secret");
  setenv("HOTROW_STORE_PASSWORD", "hidden", 1);
  const store::StoreOptions from_outside = parse_store_url("redis://ann@h");
  unsetenv("HOTROW_STORE_PASSWORD");
  CHECK((from_outside.user == "ann" && from_outside.password == "hidden"));
  for (const char* url : {"secret:1", "redis://", "redis://u:secret", "redis://:secret%@h",
                          "redis://h?password=secret", "redis://h:0", "redis://h/secret"}) {
    try {
      parse_store_url(url);
      FAIL_CHECK(url);
    } catch (const std::invalid_argument& error) {
      CHECK(std::strstr(error.what(), "secret") == nullptr);
    }
  }
}

TEST_SUITE("valkey") {
  TEST_CASE("any client can read and write rows, and its changes reach the cache") {
    const Server server;
    const Table table = table_on(server.url() + "&table=t");
    Session session(table);
    constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
    const auto row_of = [](char byte) { return std::bit_cast<float>(0x01010101U * byte); };
    session.update({kLeast}, {row_of('a')});
    CHECK(server.cli("get hotrow:t:-9223372036854775808") == std::string(16, 'a'));
    server.cli("set hotrow:t:7 " + std::string(16, 'b'));
    server.cli("set hotrow:default:8 " + std::string(16, 'b'));
    CHECK(session.find({7, 8, kLeast}).rows == Values{row_of('b'), kUntouched, row_of('a')});

    REQUIRE(gets_cached(session, 7));
    server.cli("set hotrow:t:7 " + std::string(16, 'c'));
    CHECK(eventually([&] { return session.find({7}).rows[0] == row_of('c'); }));
    for (const char* command : {"client kill type normal", "flushall"}) {
      REQUIRE(gets_cached(session, 7));
      server.cli(command);
      CHECK(eventually([&] { return session.peek({7}).hits[0] == 0; }));
    }
    CHECK(session.find({7}).hits[0] == 0);

    server.cli("set hotrow:t:9 short");
    CHECK_FAILS(session.find({7, 9}), "hotrow:t:9 has 5 bytes, but a row has 16");
    CHECK_FAILS(session.accumulate({9}, {1}), "has 5 bytes");
    session.update({9}, {9});
    CHECK(session.find({9}).rows == Values{9});
    CHECK_REFUSED(connect(server.url() + "&table={a}"), "table's name");
  }

  TEST_CASE("the widest rows and a large batch cross in both directions") {
    const Server server;
    const auto source = connect("redis://" + server.address() + "/2?timeout_ms=30000");
    for (const auto& [count, row_bytes] : {std::pair{12, 1 << 20}, {100'000, 2}}) {
      const HostTable rows = seeded_table(count, row_bytes);
      source->write(key_range(0, count), rows.rows());
      std::vector<std::byte> back(rows.rows().extent());
      std::vector<std::uint64_t> found(mask_words(count));
      source->fetch(key_range(0, count), rows_of(host_span(back), row_bytes), host_span(found));
      CHECK(std::memcmp(back.data(), rows.rows().data, back.size()) == 0);
    }
    CHECK(server.cli("-n 2 dbsize") == "100000");
  }

  TEST_CASE("the server adds with the oracle's bits, and loses no delta of two tables") {
    const Server server;
    Traffic::fill(server.url());
    Traffic traffic(server.url());
    for (int round = 0; round < 5; ++round) traffic.run_round(OperationKind::update_accumulate);
    traffic.find(key_range(0, kRows));
    CHECK(traffic.wrong == 0);

    Session session(traffic.table);
    constexpr float kHuge = std::numeric_limits<float>::max();
    session.update({1, 2}, {0, kHuge});
    session.accumulate({2}, {kHuge});
    CHECK(session.find({2}).rows == Values{HUGE_VALF});
    session.accumulate({2}, {-HUGE_VALF});
    CHECK(server.cli("--no-raw getrange hotrow:default:2 0 3") == R"("\xff\xff\xff\x7f")");
    CHECK_THROWS_AS(session.accumulate({1, -5}, {0, 0}), DataError);
    const auto add = [&] {
      Session adder(table_on(server.url()));
      for (int i = 0; i < 100; ++i) adder.accumulate({1, 1}, {1, 2});
    };
    {
      const std::jthread other(add);
      add();
    }
    CHECK(eventually([&] { return session.find({1}).rows == Values{600}; }));
  }

  TEST_CASE("a silent store is an error in bounded time, and an addition is not sent twice") {
    const Server server;
    Session patient(table_on(server.url()));
    patient.update({1, 2}, {1, 2});
    std::optional<Session> session;
    REQUIRE(eventually([&] {
      return failure_of([&] {
               session.emplace(table_on(server.url() + "&timeout_ms=200"));
               session->find({1});
             })
          .empty();
    }));
    server.cli("client pause 60000 write");
    CHECK(eventually([&] {
      return failure_of([&] { session->accumulate({2}, {10}); }).ends_with("not sent again");
    }));
    server.cli("client unpause");
    server.signal(SIGSTOP);
    CHECK_FAILS(session->find({2}), "no answer within 200 ms");
    CHECK(eventually([&] { return session->peek({1}).hits[0] == 0; }));
    server.signal(SIGCONT);
    CHECK(eventually([&] { return failure_of([&] { session->find({2}); }).empty(); }));
    const float sum = patient.find({2}).rows[0];
    CHECK((sum == 2 || sum == 12));
  }

  TEST_CASE("an ACL user logs in over TLS, and no message shows the password") {
    const Certificate certificate("IP:127.0.0.1");
    const std::string& cert = certificate.cert;
    const std::string& identity = certificate.identity;
    const Server server(certificate.server_options, "--tls-port");
    server.cli(
        "acl setuser ann on '>secret' '~hotrow:default*' +hello +ping +mget +mset "
        "'+client|tracking'");
    const std::string place = server.address() + identity + "&ca=" + cert;
    Traffic::fill("rediss://ann:secret@" + place);
    Traffic traffic("rediss://ann:secret@" + place);
    traffic.run_round();
    traffic.find(key_range(0, kRows));
    CHECK(traffic.wrong == 0);
    CHECK(traffic.table.source()->description() ==
          "rediss://" + server.address() + "/0?table=default");

    const std::string refusal = failure_of([&] { connect("rediss://ann:secret2@" + place); });
    CHECK(refusal.find("WRONGPASS") != std::string::npos);
    CHECK(refusal.find("secret") == std::string::npos);
    CHECK_FAILS(table_on("rediss://ann:secret@" + server.address() + identity), "self-signed");
    CHECK_FAILS(connect(concat("rediss://localhost:", server.port(), identity, "&ca=", cert)),
                "mismatch");
    CHECK_REFUSED(connect("redis://" + place), "need TLS");
    server.cli("config set requirepass other");
    CHECK_FAILS(connect("rediss://" + place), "NOAUTH");
    CHECK_NOTHROW(connect("rediss://:other@" + place));
  }

  TEST_CASE("a TLS cluster that announces addresses is verified against the URL's name") {
    const Certificate certificate("DNS:localhost");
    const Cluster cluster(certificate.server_options, "--tls-port");
    const std::string rest = concat(':', cluster.nodes[0].port(), certificate.identity);
    const std::string url = "rediss://localhost" + rest + "&ca=" + certificate.cert;
    put_rows(url, values_of(key_range(0, 100)));
    CHECK(Session(table_on(url)).find(key_range(0, 100)).rows == values_of(key_range(0, 100)));
    CHECK_FAILS(connect("rediss://127.0.0.1" + rest + "&ca=" + certificate.cert), "mismatch");

    const Certificate stranger("DNS:elsewhere");
    REQUIRE(cluster.nodes[1].cli("config set tls-cert-file " + stranger.cert + " tls-key-file " +
                                 stranger.key) == "OK");
    const std::string both =
        stranger.folder.write("both", read_file(certificate.cert) + read_file(stranger.cert));
    CHECK_FAILS(table_on(url + "&ca=" + both), "mismatch");

    CHECK(holds_in_child([&] {
      setenv("SSL_CERT_FILE", certificate.cert.c_str(), 1);
      return failure_of([&] { connect("rediss://localhost" + rest); }).empty();
    }));
  }

  TEST_CASE("a write that reaches a replica is sent again") {
    const Server server;
    const Server silent_primary;
    silent_primary.signal(SIGSTOP);
    const Table table = table_on(server.url() + "&retries=60");
    Session session(table);
    session.update({1}, {1});
    for (const bool adds : {false, true}) {
      server.cli("config resetstat");
      REQUIRE(server.cli(concat("replicaof 127.0.0.1 ", silent_primary.port())) == "OK");
      const std::jthread promoter([&] {
        eventually(
            [&] { return server.cli("info errorstats").find("READONLY") != std::string::npos; });
        server.cli("replicaof no one");
      });
      adds ? session.accumulate({1}, {10}) : session.update({1}, {2});
    }
    CHECK(session.find({1}).rows == Values{12});
    CHECK(
        eventually([&] { return session.find({1}).hits[0] && table.status().tiers->flushes > 0; }));
  }

  TEST_CASE("a single node is killed and restarted under load") {
    Server server;
    check_restart_under_load(server.url(), server);
  }

  TEST_CASE("a cluster's node is killed and restarted under load") {
    Cluster cluster;
    check_restart_under_load(cluster.nodes[0].url(), cluster.nodes[1]);
  }

  TEST_CASE("slots move to a new node under load") {
    Cluster cluster;
    const std::string url = cluster.nodes[0].url();
    Traffic::fill(url);
    for (const Server& node : cluster.nodes) {
      CHECK(node.cli("info errorstats").find("MOVED") == std::string::npos);
    }
    Traffic traffic(url);
    Session session(traffic.table);
    Server& added = cluster.add_node();
    cluster.wait_until_ok();
    const auto slot_of = [&](int key) {
      return added.cli(concat("cluster keyslot hotrow:default:", key));
    };
    const auto owner_of = [&](const std::string& slot) -> Server& {
      return cluster.nodes[(std::stoi(slot) > 5460 ? 1 : 0) + (std::stoi(slot) > 10922 ? 1 : 0)];
    };

    // Keys of one slot, beyond those of the load, are split between two nodes.
    const KeyList mates{10000, 15772, 32082};
    const std::string slot = slot_of(10000);
    session.update(mates, {1, 2, 3});
    move_slot(cluster, slot, owner_of(slot), added, [&] {
      session.accumulate(mates, {10, 10, 10});
      CHECK(eventually([&] {
        return session.find(mates).rows == Values{11, 12, 13} &&
               session.peek(mates).hits == std::vector{1, 1, 1};
      }));
      Session(table_on(url)).update(mates, {4, 5, 6});
      CHECK(eventually([&] { return session.find(mates).rows == Values{4, 5, 6}; }));
    });
    {
      const Load load(traffic, OperationKind::update_accumulate);
      for (int key = 0; key < 6; ++key) {
        move_slot(cluster, slot_of(key), owner_of(slot_of(key)), added,
                  [&] { load.wait_for_rounds(3); });
        load.wait_for_rounds(3);
      }
      CHECK(load.failures == 0);
    }
    traffic.find(key_range(0, kRows));
    CHECK(traffic.wrong == 0);
    CHECK(session.find(mates).rows == Values{4, 5, 6});
    const std::string errors = owner_of(slot).cli("info errorstats");
    CHECK(errors.find("errorstat_ASK") != std::string::npos);
    CHECK(errors.find("errorstat_TRYAGAIN") != std::string::npos);
  }

  TEST_CASE("two processes on one cluster see each other's writes") {
    const Cluster cluster;
    Traffic::fill(cluster.nodes[0].url());
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    auto& arrivals = *new (page) std::atomic<int>(0);
    // They take turns to write. The other reads meanwhile, and must get the old row or the new one.
    const auto take_part = [&](int process) {
      Traffic traffic(cluster.nodes[process].url());
      for (int round = 0; round < 20; ++round) {
        const Step step = traffic.make_step(round % 4 < 2 ? OperationKind::update
                                                          : OperationKind::update_accumulate);
        for (int i = 0; i < 3; ++i) traffic.find(step.keys);
        const Oracle earlier = traffic.oracle;
        traffic.oracle.record(step);
        ++arrivals;
        if (!eventually([&] { return arrivals >= 2 * round + 2; })) return 1;
        if (round % 2 == process) traffic.write(step);
        if (!eventually([&] { return traffic.find(step.keys, &earlier) == 0; })) return 2;
      }
      traffic.find(key_range(0, kRows));
      return traffic.wrong == 0 && traffic.table.counters().hits > 0 ? 0 : 3;
    };
    Child other([&] { return take_part(1); });
    CHECK(take_part(0) == 0);
    CHECK(other.succeeded());
    munmap(page, 4096);
  }
}

}  // namespace
}  // namespace hotrow::test
