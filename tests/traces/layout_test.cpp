#include <doctest/doctest.h>

#include "hotrow/spec/error.hpp"
#include "traces/reading.hpp"

// Separators, quotes, headers and times, where a guess could go wrong.
namespace hotrow::test {
namespace {

TEST_CASE("the stars of a LIRS trace are no keys") {
  CHECK(rows_of_bytes("5\n*\n6\r\n*\n5\n") == "0 1 0");
  const std::string late = repeated("5\n", 200'000) + "*\n6\n";
  CHECK_REFUSED(rows_of_bytes(late), "--format lirs");
  CHECK(rows_of_bytes(late, {.format = TraceFormat::lirs}).ends_with("0 1"));
  CHECK_REFUSED(rows_of_bytes("5\nx\n", {.format = TraceFormat::lirs}), "line 2: 'x'");
}

#if HOTROW_ARROW

TEST_CASE("a separator may have several characters") {
  for (const char* separator : {"::", "^", "<SEP>", "~~", "\1"}) {
    std::string text;
    for (const char* row : {"1", "2", "3"})
      text += concat(row, separator, 10, separator, row, '\n');
    CAPTURE(text);
    CHECK_REFUSED(rows_of_bytes(text), "--key-columns");
    CHECK(rows_of_bytes(text, {.key_columns = {"2"}}) == "0 0 0");
  }
  CHECK(rows_of_bytes("1::Heat, The::A|B\n2::Up::B\n3::It::A\n",
                      {.key_columns = {"3"}, .list_separators = "|"}) == "(0 1)(1)(0)");
  CHECK_REFUSED(rows_of_bytes("1||5||7\n2||5||8\n", {.key_columns = {"3"}}), "--separator '||'");
  CHECK(rows_of_bytes("1||5||7\n2||5||8\n", {.key_columns = {"3"}, .separator = "||"}) == "0 1");
  CHECK_REFUSED(rows_of_bytes("1|5,6\n2|5,7\n", {.key_columns = {"2"}}), "--separator '|'");
}

TEST_CASE("a quote swallows no rows unasked") {
  const char* const text = "id\tt\n1\t\"open\n2\tplain\n3\t12\"\n4\tx\n";
  CHECK_REFUSED(rows_of_bytes(text, {.key_columns = {"id"}}), "line 2: a quote here");
  CHECK(rows_of_bytes(text, {.key_columns = {"id"}, .quotes = false}) == "0 1 2 3");
  CHECK(rows_of_bytes(text, {.key_columns = {"id"}, .quotes = true}) == "0 1");
  CHECK_REFUSED(rows_of_bytes("id,t\n1,\"open\n2,x\n", {.key_columns = {"id"}}), "--quotes no");
  CHECK_REFUSED(rows_of_bytes("id,a,b\n0,x,y\n1,\"x,y\"\n2,x,y\n", {.key_columns = {"id"}}),
                "--quotes no");
  CHECK_REFUSED(rows_of_bytes("1 5 \"6\n2 7\"\n3 5\n", {.key_columns = {"2-"}, .one_table = true}),
                "--quotes no");
}

TEST_CASE("a row that could be the header is not counted unasked") {
  for (const std::string text :
       {"click,11,12,13,14\n0,1,1,1,1\n1,1,1,1,1\n", ",0,1,2\n0,1,5,1\n1,1,5,1\n",
        "0,1,2\n7,1,1\n8,1,1\n", "101,121,122\n7,1,1\n8,1,1\n", ",11,12\n0,1,1\n1,1,1\n",
        "f1,f2,f3\nu10,i20,s5\nu11,i21,s5\n", "col1,col2,col3\nred,oak,elm\nblue,ash,elm\n"}) {
    CAPTURE(text);
    CHECK_REFUSED(rows_of_bytes(text, {.key_columns = {"3"}}), "--header");
    CHECK(rows_of_bytes(text, {.key_columns = {"3"}, .header = true}) == "0 0");
    CHECK(rows_of_bytes(text, {.key_columns = {"3"}, .header = false}) == "0 1 1");
  }
  CHECK(rows_of_bytes("0\t1\n0\t2\n", {.key_columns = {"2"}}) == "0 1");
  CHECK_REFUSED(rows_of_bytes("a,b\nann,fig\na,b\nbob,oak\n", {.key_columns = {"b"}}),
                "line 3: 'a,b' repeats");
  CHECK(rows_of_bytes("Export_2024\nuser,item\n1,5\n2,5\n", {.key_columns = {"item"}}) == "0 0");
  CHECK_REFUSED(rows_of_bytes("product\napple\npear\n"), "--header");
}

TEST_CASE("no row of data is taken for a title or a header") {
  CHECK_REFUSED(rows_of_bytes("red,oak\nblue,elm\ngreen,ash\n", {.key_columns = {"elm"}}),
                "line 1");
  CHECK(rows_of_bytes("New York,\nOslo,5\nLima,6\n",
                      {.key_columns = {"1"}, .list_separators = ""}) == "0 1 2");
  CHECK(rows_of_bytes("#news\nsport\n#news\nart\n") == "0 1 0 2");
  CHECK(rows_of_bytes("a,b\nguest,home\nu1,p1\nu2,p2\n", {.key_columns = {"1"}, .header = true}) ==
        "0 1 2");
  const char* const edges = "# Nodes: 3\n# From\tTo\n5\t6\n6\t7\n";
  CHECK(rows_of_bytes(edges, {.key_columns = {"From"}}) == "0 1");
  CHECK(rows_of_bytes(edges, {.key_columns = {"1"}, .header = true}) == "0 1");
  CHECK_REFUSED(rows_of_bytes("user,item\n1,5,6\n2,5,7\n", {.key_columns = {"2"}, .header = true}),
                "--header no");
  CHECK(rows_of_bytes("%%MatrixMarket matrix coordinate\n2 9 2\n1 5 1\n2 5 1\n",
                      {.key_columns = {"2"}}) == "0 0");
}

TEST_CASE("columns are named without their type, and by ranges of names") {
  CHECK(rows_of_bytes("user_id:token\titem_id:token\n1\t5\n2\t5\n", {.key_columns = {"item_id"}}) ==
        "0 0");
  const char* const table = "C1,C10,I1,C2,my-id\n1,1,1,1,1\n";
  CHECK(rows_of_bytes(table, {.key_columns = {"C1-C10"}}) == "0 1 2");
  CHECK(rows_of_bytes(table, {.key_columns = {"c1-c2"}}) == "0 1");
  CHECK(rows_of_bytes(table, {.key_columns = {"I1-my-id"}}) == "0 1 2");
  CHECK(rows_of_bytes(table, {.key_columns = {"C2-"}}) == "0 1");
  CHECK_REFUSED(rows_of_bytes(table, {.key_columns = {"C1-C26"}}), "no column is named");
}

/// Gives `0 0 1` if the first time is the later one, and `0 1 1` if it is the earlier.
std::string ordered(std::string_view first, std::string_view second,
                    std::optional<DateOrder> order = {}) {
  return rows_of_bytes(concat("t\tid\n", first, "\t1\n", second, "\t2\n", second, "\t2\n"),
                       {.key_columns = {"id"}, .order_by = "t", .date_order = order});
}

TEST_CASE("times are read in their usual forms, and day and month are never guessed") {
  const std::pair<const char*, const char*> kLaterAndEarlier[] = {
      {"11/15/2019 1:05:58 PM", "11/15/2019 9:05:58 AM"},
      {"11/15/2019 1:00 AM", "11/15/2019 12:30 AM"},
      {"12/1/2019", "11/15/2019"},
      {"01.12.2019 10:00", "15.11.2019 11:00"},
      {"11/10/2019", "11/9/2019"},
      {"2019/11/15 9:05:58.5", "2019/11/15 9:05:58.25"},
      {"2019-10-01 10:00:00 UTC", "2019-10-01T11:00:00+02:00"},
      {"Tue Apr 03 18:00:09 +0000 2012", "Tue Apr 03 19:00:09 +0200 2012"},
      {"01/Nov/2000:13:55:36 -0700", "10/Oct/2000:13:55:36 -0700"},
      {"Jan 5, 2020", "Dec 25, 2019"}};
  for (const auto& times : kLaterAndEarlier) {
    CAPTURE(times.first);
    CHECK(ordered(times.first, times.second) == "0 0 1");
    CHECK(ordered(times.second, times.first) == "0 1 1");
  }
  CHECK_REFUSED(ordered("01/02/2024", "02/01/2024"), "--date-order");
  CHECK(ordered("01/02/2024", "02/01/2024", DateOrder::dmy) == "0 0 1");
  CHECK(ordered("01/02/2024", "02/01/2024", DateOrder::mdy) == "0 1 1");
  CHECK_REFUSED(ordered("12/1/10", "1/4/11"), "--date-order");
  CHECK(ordered("12/1/10", "1/4/11", DateOrder::mdy) == "0 1 1");
  CHECK_REFUSED(ordered("13/01/2024", "01/13/2024"), "some with the month");
  CHECK_REFUSED(ordered("2/30/2024", "2/1/2024"), "line 2");
  CHECK_REFUSED(ordered("1700000000", "2019-10-01"), "both numbers and times");
}

#endif

}  // namespace
}  // namespace hotrow::test
