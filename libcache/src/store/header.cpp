#include "store/header.hpp"

#include <random>

namespace hotrow::store {

Query StoredHeader::query(const Layout& layout, bool optional) {
  return {layout.header_slot(),
          command_of({"HMGET", layout.header_name(), "version", "row_bytes", "value_dtype",
                      "load_started", "load_finished"}),
          [this](const redisReply& fields) {
            if (is_refusal(fields)) return;
            const auto field = [&](std::size_t i) {
              return std::string(text_of(element(fields, i)));
            };
            *this = {field(0), field(1), field(2), field(3), field(4)};
          },
          optional};
}

std::optional<TableHeader> StoredHeader::parse(const Layout& layout) const {
  const auto check = [&](bool holds, const auto&... fault) {
    if (!holds) throw SourceError(concat("the store's table ", layout.header_name(), fault...));
  };
  check(version.empty() || version == "1" || version == kLayoutVersion,
        " is of a layout version other than 1 and 2, and needs a newer hotrow");
  check(
      version == "1" || load_started == load_finished,
      " is incomplete: a load is running or was interrupted; `hotrow load --force` loads it again");
  if (row_bytes.empty()) return std::nullopt;
  TableHeader header;
  const char* end = row_bytes.data() + row_bytes.size();
  check(
      std::from_chars(row_bytes.data(), end, header.row_bytes).ptr == end && header.row_bytes != 0,
      " has a row_bytes that is not a positive number");
  try {
    if (!value_dtype.empty()) header.value_dtype = parse_dtype(value_dtype);
  } catch (const std::invalid_argument& error) {
    check(false, ": ", error.what());
  }
  return header;
}

void set_header_fields(Client& client, Words fields) {
  std::string command;
  append_command(command, {"HSET", client.layout().header_name()}, fields.size());
  for (const std::string_view word : fields) append_argument(command, word);
  client.run({client.layout().header_slot(), command, [](const redisReply&) {}});
}

std::string write_header(Client& client, const TableHeader& header, bool finished) {
  std::random_device random;
  const std::string id = concat(std::hex, random(), '-', random(), '-', random());
  set_header_fields(
      client,
      {"version", kLayoutVersion, "row_bytes", std::to_string(header.row_bytes), "value_dtype",
       name_of(header.value_dtype), "load_started", id, "load_finished", finished ? id : ""});
  return id;
}

}  // namespace hotrow::store
