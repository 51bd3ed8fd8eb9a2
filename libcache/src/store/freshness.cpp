#include "store/freshness.hpp"

#include <algorithm>
#include <array>

namespace hotrow::store {
namespace {

using std::chrono::milliseconds;

constexpr std::int64_t kNoTtl = -1;
/// Keeps a time within what the clock can hold.
constexpr milliseconds kLongestTtl = std::chrono::years(10);

/// From lines like `db0:keys=5,expires=2,avg_ttl=0`.
bool has_keys_with_ttl(std::string_view keyspace, unsigned database) {
  const std::size_t line = keyspace.find(concat("\ndb", database, ':'));
  if (line == std::string_view::npos) return false;
  return keyspace.find(",expires=", line) != keyspace.find(",expires=0", line);
}

}  // namespace

Freshness::Subscription::Subscription(Freshness& freshness) : freshness_(freshness) {
  const std::scoped_lock lock(freshness_.mutex_);
  freshness_.subscriptions_.push_back(this);
}

Freshness::Subscription::~Subscription() {
  const std::scoped_lock lock(freshness_.mutex_);
  std::erase(freshness_.subscriptions_, this);
}

bool Freshness::Subscription::is_due() const {
  const Clock::time_point due = due_;
  return due != Clock::time_point::max() && due <= Clock::now();
}

void Freshness::Subscription::report(ChangeListener& listener) {
  std::vector<std::int64_t> keys;
  std::unique_lock lock(freshness_.mutex_);
  const bool everything = expiries_.take(Clock::now(), keys);
  lock.unlock();  // fork() takes the listener's lock first.
  everything ? listener.everything_changed() : listener.changed(keys);
  lock.lock();
  due_ = expiries_.next();
}

Freshness::Freshness(std::shared_ptr<Client> client, const TableHeader& format)
    : client_(std::move(client)), format_(format) {
  StoredHeader stored;
  client_->run(stored.query(client_->layout(), true));
  check_header(stored, format.row_bytes);
  if (const auto header = stored.parse(client_->layout())) first_dtype_ = header->value_dtype;
}

void Freshness::expire_everything() {
  for (Subscription* subscription : subscriptions_) {
    subscription->expiries_.expire_everything();
    subscription->due_ = Clock::time_point::min();
  }
}

void Freshness::note_header(const StoredHeader& stored) {
  const std::scoped_lock lock(mutex_);
  if (last_header_ == stored) return;
  if (last_header_) expire_everything();
  last_header_ = stored;
}

void Freshness::check_header(const StoredHeader& stored, std::size_t row_bytes) {
  note_header(stored);
  const std::optional<TableHeader> header = stored.parse(client_->layout());
  if (!header) return;
  const std::string& name = client_->layout().header_name();
  if (header->row_bytes != row_bytes) {
    throw SourceError(concat("the store's table ", name, " has ", header->row_bytes,
                             " bytes in a row, but this table has ", row_bytes));
  }
  if (!format_) return;
  const Dtype theirs = header->value_dtype;
  const Dtype ours = format_->value_dtype;
  // A side that names no type suits any, but only as long as the header keeps what it said.
  const bool either_unknown = theirs == Dtype::unknown || ours == Dtype::unknown;
  if (either_unknown ? theirs == first_dtype_.value_or(theirs) : theirs == ours) return;
  throw SourceError(concat("the store's table ", name, " holds rows of value_dtype ",
                           name_of(theirs), ", but this table was made for ",
                           name_of(ours == Dtype::unknown ? *first_dtype_ : ours)));
}

void Freshness::poll_header() {
  StoredHeader stored;
  const std::array queries{stored.query(client_->layout(), true)};
  client_->run({}, {.retries = false, .queries = queries});
  note_header(stored);
}

void Freshness::note_keyspace(const redisReply& info) {
  if (has_ttls_) return;
  if (!is_refusal(info) && !has_keys_with_ttl(text_of(info), client_->options().database)) return;
  const std::scoped_lock lock(mutex_);
  has_ttls_ = true;
  expire_everything();  // The cached rows were not asked.
}

std::vector<std::int64_t> Freshness::ttls_of(std::span<const std::int64_t> keys,
                                             std::vector<Item> items) {
  std::vector<std::int64_t> ttls(keys.size(), kNoTtl);
  if (!has_ttls_ || !may_ask_ttls_) return ttls;
  const auto write = [&](Items one, std::string& out) {
    append_command(out, {"PTTL"}, 1);
    client_->layout().append_name(out, keys[one.front().position]);
  };
  const auto read = [&](Items one, const redisReply& reply) {
    if (is_refusal(reply)) {
      may_ask_ttls_ = false;
    } else {
      ttls[one.front().position] = reply.integer;
    }
  };
  client_->run(std::move(items), {.write = write,
                                  .read = read,
                                  .bytes_per_key = client_->layout().prefix().size(),
                                  .most_keys = 1,
                                  .optional = true});
  return ttls;
}

void Freshness::note_expiries(std::span<const std::int64_t> keys, const std::vector<Item>& items,
                              Clock::time_point fetched) {
  const std::optional<milliseconds>& max_age = client_->options().max_age;
  const std::vector<std::int64_t> ttls = ttls_of(keys, items);
  const std::scoped_lock lock(mutex_);
  for (Subscription* subscription : subscriptions_) {
    for (const Item& item : items) {
      const std::int64_t ttl = ttls[item.position];
      if (ttl == kNoTtl && !max_age) continue;
      // A row that has gone since it was read has a negative time to live.
      const milliseconds life =
          std::min(ttl == kNoTtl ? kLongestTtl : milliseconds(ttl), max_age.value_or(kLongestTtl));
      subscription->expiries_.add({fetched + life, keys[item.position]});
    }
    subscription->due_ = std::min(subscription->due_.load(), subscription->expiries_.next());
  }
}

void Freshness::read(std::span<const std::int64_t> keys, KeyedCommand command, HitMask found) {
  std::vector<Item> items = client_->items_of(keys, found);
  if (items.empty()) return;
  std::vector<Item> expiring;
  if ((has_ttls_ && may_ask_ttls_) || client_->options().max_age) expiring = items;

  StoredHeader stored;
  const Query header = stored.query(client_->layout(), true);
  command.queries = {&header, 1};
  const Clock::time_point start = Clock::now();
  client_->run(std::move(items), command);
  check_header(stored, command.bytes_per_key);
  if (Clock::now() - start > kHeaderLease) {
    StoredHeader after;
    client_->run(after.query(client_->layout(), true));
    if (after != stored) {
      check_header(after, command.bytes_per_key);
      throw SourceError(concat("the store's table ", client_->layout().header_name(),
                               " was replaced while it was read"));
    }
  }

  std::erase_if(expiring, [&](const Item& item) { return !mask_bit(found.data, item.position); });
  if (!expiring.empty()) note_expiries(keys, expiring, start);
}

void Freshness::check_write(std::size_t row_bytes) {
  StoredHeader stored;
  std::vector queries{stored.query(client_->layout(), true)};
  if (!has_ttls_) {
    queries.push_back({client_->layout().header_slot(), command_of({"INFO", "keyspace"}),
                       [&](const redisReply& info) { note_keyspace(info); }, true});
  }
  client_->run({}, {.queries = queries});
  check_header(stored, row_bytes);
}

std::vector<Item> Freshness::take_those_with_ttl(std::span<const std::int64_t> keys,
                                                 std::vector<Item>& items) {
  const std::vector<std::int64_t> ttls = ttls_of(keys, items);
  const auto rest =
      std::ranges::partition(items, [&](const Item& item) { return ttls[item.position] < 0; });
  std::vector<Item> taken(rest.begin(), rest.end());
  items.erase(rest.begin(), rest.end());
  return taken;
}

}  // namespace hotrow::store
