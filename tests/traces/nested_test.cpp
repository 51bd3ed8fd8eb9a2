#include <doctest/doctest.h>

#include "hotrow/spec/error.hpp"
#include "traces/reading.hpp"

// Formats whose columns have names and types of their own.
namespace hotrow::test {
namespace {

std::string read_sample(const std::string& name, const TraceOptions& options) {
  return rows_of_files({"traces/samples/" + name}, options);
}

TEST_CASE("the arrays of an npz file are columns") {
  const auto read = [](const TraceOptions& options) {
    return read_sample("sessions.npz", options);
  };
  CHECK(read({.key_columns = {"user", "shop"}}) == "0 1 2 0 1");
  CHECK(read({.key_columns = {"user"}, .order_by = "time"}) == "0 1 1");
  CHECK_REFUSED(read({}), "1 'user': '7' '8' '7'");
  CHECK_REFUSED(read({.key_columns = {"history"}}), "'history.bag' if a row is a list");
  CHECK(read({.key_columns = {"history"}, .one_table = true}) == "(0 1)(1 1)(2 0)");
  CHECK(read({.key_columns = {"user", "history.bag"}}) == "(0)(1 2)(3)(2 2)(0)(4 1)");
  CHECK(read({.key_columns = {"history.1-history.2"}}) == "0 1 2 1 3 4");
  CHECK_REFUSED(read({.key_columns = {"user", "short"}}), "has 2 rows");
  CHECK_REFUSED(read({.key_columns = {"version"}}), "0 dimensions");
}

#if HOTROW_ARROW

TEST_CASE("JSON lines have fields by name, at any depth") {
  const TraceOptions item{.key_columns = {"item"}};
  CHECK(rows_of_bytes(R"({"item": "a", "n": 1}
                         {"n": 2, "item": "b"}
                         {"item": "a"})",
                      item) == "0 1 0");
  CHECK(rows_of_bytes(R"({"x": NaN, "item": 18446744073709551615, "y": [1, "a"]}

                         {"x": {"item": 5}, "item": 18446744073709551614}
                         {"item": null, "x": "s"}
                         {"item": NaN}
                         {"item": "18446744073709551615"})",
                      item) == "0 1 0");
  const char* const sessions = R"({"t": 3, "u": {"id": 7}, "events": null}
    {"t": 2, "u": {"id": 8}, "events": [{"aid": 5, "of": [[1], [2, 1]]}, {}, {"aid": 6}]}
    {"t": 1, "events": [{"aid": 6}], "seen": "5 6"})";
  CHECK(rows_of_bytes(sessions, {.key_columns = {"u.id", "events.aid"}}) == "(0)()(1)(2 3)()(3)");
  CHECK(rows_of_bytes(sessions, {.key_columns = {"events.of"}}) == "()(0 1 0)()");
  CHECK(rows_of_bytes(sessions, {.key_columns = {"events.aid"}, .order_by = "t"}) == "(0)(1 0)()");
  CHECK_REFUSED(rows_of_bytes(sessions), "'events.aid': '5' '6' '6'");
  CHECK_REFUSED(rows_of_bytes(sessions, {.key_columns = {"seen"}}), "line 3, field 'seen': '5 6'");
  CHECK(rows_of_bytes(repeated("{\"other\": 1}\n", 30'000) + "{\"item\": 5}", item) == "0");
}

TEST_CASE("a line that is not one object of the same form is refused with its number") {
  const TraceOptions item{.key_columns = {"item"}};
  const std::string many = repeated("{\"item\": 5}\n\n", 30'000);
  for (const char* line : {R"({"item": [5]})", R"({"item": 5)", R"({"item": 5,})", "null",
                           R"({"item": 5, "item": 6})", R"({"item": true})"}) {
    CAPTURE(line);
    CHECK_REFUSED(rows_of_bytes(many + line, item), "line 60001");
  }
  CHECK_REFUSED(rows_of_bytes(R"({"item": 5} {"item": 6})", item), "one JSON object");
  CHECK_REFUSED(rows_of_bytes(R"({"item": 5} null {"item": 6})", item), "line 1");
  CHECK_REFUSED(rows_of_bytes("{\n \"item\": 5\n}\n", item), "jq -c .");
  CHECK_REFUSED(rows_of_bytes("# today\n{\"item\": 5, \"n\": 1}\n", item),
                "line 1: '# today' is not");
}

TEST_CASE("Arrow files and streams") {
  const auto read = [](const char* column) {
    return read_sample("sessions.feather", {.key_columns = {column}});
  };
  CHECK(read("user") == "0 1 0");
  CHECK(read("items") == "(0 1)()()(1 2)");
  CHECK(read("events.item") == "(0)()(1)(0)");
  CHECK(read("pair") == "(0 1)()(1 2)(0 0)");
  CHECK_REFUSED(read("seen"), "row 1, column 'seen': '5 6' could be");
  CHECK(read_sample("sessions.feather",
                    {.key_columns = {"seen"}, .list_separators = " ", .order_by = "time"}) ==
        "(0 1)(2)()(1 2)");
  CHECK_REFUSED(rows_of_bytes(std::string("FEA1") + '\0', {}, "a.feather"), "first version");

  const TraceOptions items{.key_columns = {"items"}};
  const std::string stream = read_file("traces/samples/sessions.arrows");
  CHECK(rows_of_bytes(stream, items) == read("items"));
  CHECK_REFUSED(rows_of_bytes(stream + stream, items), "more bytes follow");
  for (const std::string& whole : {stream, read_file("traces/samples/sessions.feather")}) {
    for (std::size_t size = 8; size < whole.size(); size += 8) {
      CAPTURE(size);
      CHECK_THROWS_AS(rows_of_bytes(whole.substr(0, size), items, "a.arrow"),
                      std::invalid_argument);
    }
  }
}

TEST_CASE("shards are ordered by time, whatever its unit") {
  const std::string millis = "traces/samples/times-ms.parquet";
  const TraceOptions by_time{.key_columns = {"item"}, .order_by = "time"};
  CHECK(rows_of_files({millis, "traces/samples/times-us.parquet"}, by_time) == "0 0 1 2");
}

#endif

}  // namespace
}  // namespace hotrow::test
