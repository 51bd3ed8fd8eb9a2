#include <doctest/doctest.h>

#include <map>

#include "hostsim/trace/lines.hpp"
#include "hostsim/trace/text_ids.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"
#include "traces/reading.hpp"

namespace hotrow::test {
namespace {

using namespace std::string_view_literals;

TEST_CASE("ids are text") {
  CHECK(rows_of_bytes("a\nb\na\n") == "0 1 0");
  CHECK(rows_of_bytes("00123456\n12345e10\n1e5f3a20\n") == "0 1 2");
  CHECK(rows_of_bytes("7\n007\n7.0\n7\n0\n-0") == "0 1 2 0 3 4");
  CHECK(rows_of_bytes("18446744073709551615\n18446744073709551614\n-1\n18446744073709551615") ==
        "0 1 2 0");
  CHECK(rows_of_bytes("New York\nOslo\nNew York", {.separator = "\n"}) == "0 1 0");
  CHECK(rows_of_bytes("New York\nOslo\nLima", {.separator = "\n"}) == "0 1 2");
}

TEST_CASE("texts get equal ids exactly when they are equal") {
  std::vector<std::string> texts{"9223372036854775807", "9223372036854775808", "\xC3\xA9", "C)",
                                 std::string("\0a"sv)};
  for (std::uint64_t i = 0; i < 20'000; ++i) {
    std::string& text = texts.emplace_back(1 + i % 22, ' ');
    for (std::size_t at = 0; at < text.size(); ++at) {
      text[at] = "019a\xE9"[random_bits(i % 9000, at) % (3 + i % 3)];
    }
  }
  std::vector<std::uint64_t> ids;
  TextIds interner;
  for (int round = 0; round < 2; ++round) {
    interner.append(std::vector<std::string_view>(texts.begin(), texts.end()), ids);
  }
  std::map<std::string, std::uint64_t> id_of_text;
  std::map<std::uint64_t, std::string> text_of_id;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::string& text = texts[i % texts.size()];
    REQUIRE(id_of_text.emplace(text, ids[i]).first->second == ids[i]);
    REQUIRE(text_of_id.emplace(ids[i], text).first->second == text);
  }
}

TEST_CASE("a list of ids reads the same however it was saved") {
  for (const std::string text :
       {"5\n6\n5", "5\r\n6\r\n5\r\n", "5\r6\r5\r", "\uFEFF5\n6\n5\n", "\n5\n\n \n6\n5\n\n",
        " 5 \n  6\n5\t\n", "\"5\"\n\"6\"\n5\n", "id\n5\n6\n5\n", "Keys of Monday\n\nkey\n5\n6\n5\n",
        "# exported\n5\n6\n5\n", "product\nsku-51\nsku-6\nsku-51\n", "item_id\nx\ny\nx\n",
        "ff\n1a\nff\n", "deadbeef\n0badf00d\ndeadbeef\n", "0x1f\n0x20\n0x1f\n"}) {
    CAPTURE(text);
    CHECK(rows_of_bytes(text) == "0 1 0");
  }
  CHECK(rows_of_bytes("deadbeef\n0badf00d\n12345678\n") == "0 1 2");
  CHECK(rows_of_bytes("5\n6\n6", {.header = true}) == "0 0");
  CHECK(rows_of_bytes("id\n6\n6", {.header = false}) == "0 1 1");
}

TEST_CASE("what is not an id is refused with its line") {
  const std::string many = repeated("123456\r\n", 100'000);
  CHECK_REFUSED(rows_of_bytes("1\n2\n3\nTotal\n"), "line 4: 'Total'");
  CHECK_REFUSED(rows_of_bytes("x\ny\nx\n\nTOTAL\n\n"), "line 5: 'TOTAL'");
  CHECK_REFUSED(rows_of_bytes(many + "\r\noops\r\n" + many), "line 100002: 'oops'");
  CHECK_REFUSED(rows_of_bytes("id\n1\n2\nid\n3\n4\n5\n"), "line 4: 'id'");
  CHECK_REFUSED(rows_of_bytes("1\n2\nNULL\n3\n4"), "line 3: 'NULL'");
  CHECK_REFUSED(rows_of_bytes("1\n2\n3 4\n5"), "line 3: '3 4' has several cells");
  CHECK_REFUSED(rows_of_bytes("foo\nbar\n1\n2\n3\n"), "--header");
  CHECK_REFUSED(rows_of_bytes(many + std::string(3, '\0')), "line 100001 holds a control byte");
  CHECK_REFUSED(rows_of_bytes("\xFF\xFE"
                              "1\0\n\0"sv),
                "not UTF-8 text");
  CHECK_REFUSED(rows_of_bytes("1\n" + std::string(2 * kMaxLineBytes, 'x')), "line 2 is longer");
  CHECK_REFUSED(rows_of_bytes("\n \n"), "no key");
  CHECK(rows_of_bytes("1\n2\n3\nTotal\n", {.text_ids = true}) == "0 1 2 3");
  CHECK(rows_of_bytes("the\ntotal\nof\nthe\n") == "0 1 2 0");
}

TEST_CASE("an arc line is a run of keys") {
  CHECK(rows_of_bytes("10 3 0 0\r\n\r\n11 1 0 1\r\n9  2 0 2", {}, "P.lis") == "0 1 2 1 3 0");
  CHECK_REFUSED(rows_of_bytes("10 3 0 0\n11 1", {.format = TraceFormat::arc}), "line 2");
  CHECK_REFUSED(rows_of_bytes("10 3 0 0\nTotal\n", {}, "P.lis"), "line 2: 'Total'");
  CHECK_REFUSED(rows_of_bytes("10 99999999999 0 0\n", {}, "P.lis"), "at most");
}

TEST_CASE("several files are one trace, cut at --batch") {
  const TemporaryFolder folder;
  const std::string first = folder.write("a", "id\nlong-name-1\nlong-name-2\nlong-name-3\n");
  const std::string second = folder.write("b", "long-name-3\nlong-name-1");
  CHECK(rows_of_files({first, second}, {.batch = 2}) == "0 1|2 2|0");
  CHECK_REFUSED(rows_of_files({first, folder.path("c")}), "c: no such file");
  CHECK_REFUSED(rows_of_files({first, folder.write("d", "")}), "d: the file is empty");
  CHECK_REFUSED(rows_of_files({first, folder.write("e.lis", "1 1 0 0")}), "differs");
  CHECK_REFUSED(rows_of_files({folder.path("")}), "folder");
}

#if HOTROW_ARROW

TEST_CASE("a table reads the same however it was saved") {
  for (const std::string text : {
           "user,item,price\n1,70,2.5\n2,80,1\n1,70,3\n",
           "User;ITEM;Price\r\n1;70;2,5\r\n2;80;1,0\r\n1;70;3,0",
           "user\titem\tprice\r1\t70\t2.5\r2\t80\t\r1\t70\t3\r",
           "user   item price\n   1   70  2.5\n   2\t80    1 \n1 70 3\n",
           "user|item|price\n1|70|2.5\n2|80|1\n1|70|3\n",
           "\uFEFFuser,\"item\",note\n1,\"70\",\"a, \"\"b\"\"\nc\"\n2,80,\n1, 70 ,d\n",
           "Sales report\nMade 2024-03-01, by hand\n\nuser,item,price\n1,70,2\n2,80,1\n1,70,3\n",
           "Sales report,,\n,,\nuser,item,price\n1,70,2\n,,\n  \n2,80,1\n3,,1\n1,70,3\n,,\n",
           "sep=;\nuser;item\n1;70\n2;80\n1;70\n",
           ",item\n0,70\n1,80\n2,70\n",
       }) {
    CAPTURE(text);
    CHECK(rows_of_bytes(text, {.key_columns = {"Item"}}) == "0 1 0");
    CHECK(rows_of_bytes(text, {.key_columns = {"2"}}) == "0 1 0");
  }
  CHECK(rows_of_bytes("70,\n80,\n70,\n") == "0 1 0");
}

TEST_CASE("a first line of hex ids is data, and an empty cell is no key") {
  const char* const clicks = "\tdeadbeef\tabcdefab\n1\t0badf00d\t\n0\tdeadbeef\t12345e10\n";
  CHECK(rows_of_bytes(clicks, {.key_columns = {"2-3"}}) == "0 1 2 0 3");
  CHECK(rows_of_bytes(concat("label\tC1\tC2\n", clicks), {.key_columns = {"2-"}}) == "0 1 2 0 3");
}

TEST_CASE("each key column is a table, and keys run from left to right") {
  const TemporaryFolder folder;
  const std::string path = folder.write("edges.csv", "from,to\n1,1\n2,1\n");
  CHECK(rows_of_files({path}, {.key_columns = {"to", "from", "1"}}) == "0 1 2 1");
  CHECK(rows_of_files({path}, {.key_columns = {"1-2"}, .one_table = true}) == "0 0 1 0");
  CHECK(rows_of_files({path, folder.write("swapped.csv", "to,from\n1,2\n")},
                      {.key_columns = {"from", "to"}}) == "0 1 2 1 1 2");
  const auto trace = open_trace({path}, {.key_columns = {"to", "from"}, .batch = 3});
  Batch batch;
  REQUIRE(trace->read(batch));
  CHECK(trace->info().tables[0].name == "to");
  CHECK((batch.tables == std::vector<std::uint8_t>{1, 0, 1}));
}

TEST_CASE("an unclear table is refused with what the user must say") {
  const char* const table = "user,item\n1,70\n2,80\n";
  CHECK_REFUSED(rows_of_bytes(table), "--key-columns which hold keys\n  1 'user': '1' '2'\n  2");
  CHECK_REFUSED(rows_of_bytes(table, {.key_columns = {"movie"}}), "no column is named 'movie'");
  CHECK_REFUSED(rows_of_bytes(table, {.key_columns = {"2-3"}}), "from 1 to 2");
  CHECK_REFUSED(rows_of_bytes(table, {.key_columns = {"0"}}), "from 1 to 2");
  CHECK_REFUSED(rows_of_bytes("Id,ID\n1,2\n", {.key_columns = {"id"}}), "several columns are");
  CHECK_REFUSED(rows_of_bytes("1;2,5\n3;4,5\n", {.key_columns = {"1"}}), "--separator");
  CHECK_REFUSED(rows_of_bytes("red,oak\nblue,elm\n", {.key_columns = {"1"}}), "--header");
  CHECK_REFUSED(rows_of_bytes("1,2\nuser,item\n3,4\n", {.key_columns = {"item"}}), "no column");
  CHECK_REFUSED(rows_of_bytes("user,item\n", {.key_columns = {"item"}}), "no key");
}

TEST_CASE("a stray row of a table is refused with its line") {
  const TraceOptions item{.key_columns = {"item"}};
  for (const std::size_t pairs : {1, 50'000}) {
    const std::string table =
        "Title\n\nuser,item,note\n" + repeated("1,70,\"a\nb\"\n\n2,80,\n", pairs);
    const std::string line = concat("line ", 4 + 4 * pairs, ": ");
    CAPTURE(line);
    for (const char* footer : {"Total\n", "Total,150,\n", ",Total,\n", "3,9", "3,90,\"open\n"}) {
      CHECK_REFUSED(rows_of_bytes(table + footer, item), line.c_str());
    }
  }
  CHECK_REFUSED(rows_of_bytes("name,item\nann,7\nbob,8\nTotal,15\n", item), "line 4: 'Total'");
}

TEST_CASE("--order-by is stable, and compares values, not text") {
  const TraceOptions by_time{.key_columns = {"a", "b"}, .one_table = true, .order_by = "t"};
  CHECK(rows_of_bytes("t,a,b\n10,1,2\n9,3,\n1e1,3,3\n,,\n-1.5,2,1\n", by_time) == "0 1 2 1 0 2 2");
  CHECK(rows_of_bytes("t,a,b\n9007199254740993,1,1\n9007199254740992,2,\n", by_time) == "0 1 1");
  CHECK(rows_of_bytes("t,a,b\n2024-03-01T10:00:00Z,1,1\n2024-03-01 11:00:00+02:00,2,\n", by_time) ==
        "0 1 1");
  CHECK_REFUSED(rows_of_bytes("t,a,b\n1,1,1\nMonday,1,1\n", by_time), "line 3: 'Monday'");
}

#endif

}  // namespace
}  // namespace hotrow::test
