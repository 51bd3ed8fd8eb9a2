#include <doctest/doctest.h>

#include <algorithm>

#include "hotrow/spec/error.hpp"
#include "traces/reading.hpp"

// Several keys in a cell or in a row.
namespace hotrow::test {
namespace {

TEST_CASE("a line is a list only if it is in brackets or the user says so") {
  CHECK(rows_of_bytes("[5, 6]\n[]\n[6]\n") == "(0 1)()(1)");
  CHECK(rows_of_bytes("5 6\n6 5\n7 5\n", {.list_separators = " "}) == "(0 1)(1 0)(2 0)");
  CHECK(rows_of_bytes("a,b,c\nb\nb\nc\n", {.list_separators = ","}) == "(0 1 2)(1)(1)(2)");
  CHECK_REFUSED(rows_of_bytes("5 6 7\n5\n6\n7\n"), "--list-separator space");
  CHECK_REFUSED(rows_of_bytes("5_6_7\n5\n6_7\n"), "--list-separator '_'");
  CHECK_REFUSED(rows_of_bytes("a#b\nb\n"), "--list-separator '#'");
  CHECK(rows_of_bytes("5_6\n5\n5_6\n") == "0 1 0");
  CHECK(rows_of_bytes("user:5:name\nuser:6:name\nuser:5:name\n") == "0 1 0");
  CHECK(rows_of_bytes("ann\n[deleted]\nann\n") == "0 1 0");
}

TEST_CASE("libsvm's indices are keys, and libffm's fields are tables") {
  const std::string svm = "1 3:0.5 9:0.1\n0 3:0.2 9:0.7\n0 3:0.1 9:0.9\n";
  TraceOptions options{.key_columns = {"2-"}, .one_table = true};
  CHECK_REFUSED(rows_of_bytes(svm, options), "--format libsvm");
  CHECK_REFUSED(rows_of_bytes("1\t3:1 9:1\n0\t3:2\n", {.key_columns = {"2"}}), "--format libsvm");
  options.format = TraceFormat::libsvm;
  CHECK(rows_of_bytes(svm, options) == "(0 1)(0 1)(0 1)");
  CHECK(rows_of_bytes("# made today\n+1 qid:4 3:1e-3 # 7:1\r\n\n-1\n2,5\t8:nan 3:1\n 8:1", {},
                      "a.libsvm") == "(0)()(1 0)(1)");
  CHECK_REFUSED(rows_of_bytes(svm + "1 3:\n", options), "line 4: '3:' is not index:value");
  CHECK_REFUSED(rows_of_bytes(svm + "Total 3:1\n", options), "'Total' is not a label");

  const std::string ffm = "1 0:3:1 2:3:1 2:4:1\n0 0:3:0.5\n";
  CHECK_REFUSED(rows_of_bytes(ffm), "--format libffm");
  CHECK_REFUSED(rows_of_bytes(ffm, options), "--format libffm");
  CHECK(rows_of_bytes(ffm, {.format = TraceFormat::libffm, .one_table = true}) == "(0 0 1)(0)");
  const TemporaryFolder folder;
  const std::vector paths{folder.write("a.ffm", ffm), folder.write("b.ffm", "1 7:3:1 0:3:1")};
  CHECK(rows_of_files(paths) == "(0)(1 2)(0)(3)(0)");
  CHECK(open_trace(paths)->info().tables.at(2).name == "field 7");
}

#if HOTROW_ARROW

TEST_CASE("a cell that could be a list is asked about, and then is a bag") {
  for (const char mark : std::string_view(" |^,;\2")) {
    std::string text = "u1\ta b c\nu2\ta b\nu3\tb c\n";
    std::ranges::replace(text, ' ', mark);
    CAPTURE(text);
    TraceOptions options{.key_columns = {"2"}, .header = false};
    CHECK_REFUSED(rows_of_bytes(text, options), "--list-separator");
    options.list_separators = std::string(1, mark);
    CHECK(rows_of_bytes(text, options) == "(0 1 2)(0 1)(1 2)");
    options.list_separators = "";
    CHECK(rows_of_bytes(text, options) == "0 1 2");
  }
  const std::string cities = "id,city\n1,Oslo\n2,San Jose\n3,Lima\n4,Rome\n";
  CHECK(rows_of_bytes(cities, {.key_columns = {"city"}}) == "0 1 2 3");
  CHECK_REFUSED(rows_of_bytes(cities + "5,Jose\n", {.key_columns = {"city"}}),
                "line 3: 'San Jose'");
  CHECK(rows_of_bytes("id,hour\n1,2024-03-01 12:00\n2,2024-03-01 13:00\n",
                      {.key_columns = {"hour"}}) == "0 1");
  const std::string late = "user,seen\n" + repeated("1,5\n", 100'000) + "2,5|6\n";
  CHECK_REFUSED(rows_of_bytes(late, {.key_columns = {"seen"}}), "line 100002: '5|6' could be");
}

TEST_CASE("lists of several columns, and lists with more in them than ids") {
  const auto read = [](const char* rows, const char* separators) {
    return rows_of_bytes(concat("a\tb\n", rows),
                         {.key_columns = {"a", "b"}, .list_separators = separators});
  };
  CHECK(read("7\tSci Fi|War\n7\t\n8\t| War |\n", "|") == "(0)(1 2)(0)()(3)(2)");
  CHECK(read("{5,6}\t(7,)\n{}\t7\n", ",") == "(0 1)(2)()(2)");
  CHECK(read("[CLS] 5 [SEP]\t6\n", " ") == "(0 1 2)(3)");
  CHECK_REFUSED(read("5 6\tx|y\n", " "), "add '|' to the characters of --list-separator");
  CHECK_REFUSED(read("5 6\tx|y\n", "|"), "add ' ' to the characters of --list-separator");
  CHECK(read("5 6\tx|y\n", " |") == "(0 1)(2 3)");
  CHECK_REFUSED(read("5:0.5 6:0.25\t7\n", " "), "an id with a weight");
  CHECK_REFUSED(read("N5-0 N6-1\t7\n", " "), "a label of 0 or 1");
  CHECK_REFUSED(read("5 6|7 8\t7\n", "|"), "add ' '");
}

TEST_CASE("a bracketed list is a bag however it was printed") {
  const TraceOptions seen{.key_columns = {"seen"}};
  for (const std::string rows :
       {"1,\"[5, 6]\"\n2,[]\n3,[6]\n", "1,[ 5 6]\n,\n2,\n3,[6]\n", "1,\"[5\n 6]\"\n2,[]\n3,[6]\n",
        "1,\"['a, b', \"\"c's\"\"]\"\n2,[None]\n3,\"[\"\"c's\"\"]\"\n",
        "1,\"[New York, San Jose]\"\n2,[]\n3,[San Jose]\n"}) {
    CAPTURE(rows);
    CHECK(rows_of_bytes(concat("user,seen\n", rows), seen) == "(0 1)()(1)");
  }
  CHECK_REFUSED(rows_of_bytes("user,seen\n1,[5 6 ... 9]\n", seen), "'...'");
  CHECK_REFUSED(rows_of_bytes("user,seen\n1,\"[(5, 1), (6, 2)]\"\n", seen), "inside a list");
  CHECK_REFUSED(rows_of_bytes("user,seen\n1,\"{'a': 1, 'b': 2}\"\n",
                              {.key_columns = {"seen"}, .list_separators = ","}),
                "a dict");
  CHECK_REFUSED(rows_of_bytes("1,[5, 6]\n2,[7, 8]\n", {.key_columns = {"2"}}), "does not close");
}

TEST_CASE("under an open range, rows may differ in length and none is a title") {
  TraceOptions options{.key_columns = {"2-"}, .header = false, .one_table = true};
  CHECK(rows_of_bytes("U1 N5 N6 N7\nU2 N5 N6\nU3 N5 N7\nU4 N6 N7\n", options) ==
        "(0 1 2)(0 1)(0 2)(1 2)");
  CHECK(rows_of_bytes("guest N5 N6 N7\nU2 N5\nU3 N7\n", options) == "(0 1 2)(0)(2)");
  CHECK(rows_of_bytes("ann pear fig oak\nbob fig\ncy oak\n", options) == "(0 1 2)(1)(2)");
  options.header.reset();
  for (const std::string text : {"0 5 6 \n1\n2  6\n", "7,5,6\r\n8\r\n9,\"6\"", "7::5::6\n8\n9::6\n",
                                 "user items\n0 5 6\n1\n2 6\n", "# edges\n0\t5\t6\n1\n2\t6\n"}) {
    CAPTURE(text);
    CHECK(rows_of_bytes(text, options) == "(0 1)()(1)");
  }
  const std::string regular = repeated("1 5 5\n", 50'000);
  CHECK(rows_of_bytes(regular + "2 5 5 6\n", options).ends_with("0 0 1"));
  CHECK_REFUSED(rows_of_bytes(regular + "2 5", options), "cut short");
  CHECK(rows_of_bytes("9 5 6\n8 7\n",
                      {.key_columns = {"2-"}, .one_table = true, .order_by = "1"}) == "(0)(1 2)");
  CHECK_REFUSED(rows_of_bytes("7 5 6\n8 6\n9 6\n", {.key_columns = {"2-"}}), "--one-table");
  CHECK_REFUSED(rows_of_bytes("U1 N5 N6 N7\nU2 N5\nU3 N7\n", {.key_columns = {"2"}}), "line 1");
  CHECK_REFUSED(rows_of_bytes("u1 5,6,7\nu2 5,6\nu3 6,7\n", options), "--separator space");
  CHECK_REFUSED(rows_of_bytes("0:1,2,3\n1:4,5\n", options), "--separator ':'");
  CHECK_REFUSED(rows_of_bytes("1 5,6\n2 7,8\n", {.key_columns = {"2"}}), "--separator space");
}

#endif

}  // namespace
}  // namespace hotrow::test
