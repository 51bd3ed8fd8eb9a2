#include "hotrow/spec/printable.hpp"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "hotrow/spec/hash.hpp"

namespace hotrow {
namespace {

TEST_CASE("printable escapes controls and broken UTF-8, and nothing else") {
  const std::string plain = "caf\u00e9 \u65e5\u672c \U0001F600 \\ <'\">";
  CHECK(printable(plain) == plain);
  CHECK(printable("\x1b[2J\x7f\u009b\uFFFE") == R"(\u001b[2J\u007f\u009b\ufffe)");
  CHECK(printable(std::string("a\0\n", 3)) == R"(a\u0000\u000a)");
  CHECK(printable("a\r\n", Newlines::keep) == "a\\u000d\n");
  // A lone C1 byte, an overlong ESC, a surrogate, a value past U+10FFFF and a cut character.
  CHECK(printable("\x9b \xc0\x9b \xed\xa0\x80 \xf4\x90\x80\x80 \xe6\x97") ==
        R"(\x9b \xc0\x9b \xed\xa0\x80 \xf4\x90\x80\x80 \xe6\x97)");
}

TEST_CASE("printable gives UTF-8 for any bytes, and leaves JSON its value") {
  using nlohmann::json;
  constexpr std::string_view kBytes = "a\"\\\n\x1b\x7f\x80\x9b\xa8\xbe\xbf\xc2\xe2\xed\xef\xf0\xf4";
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    std::string text;
    while (text.size() < 8) text += kBytes[random_bits(seed, text.size()) % kBytes.size()];
    CAPTURE(seed);
    const std::string shown = printable(text);
    CHECK_NOTHROW(static_cast<void>(json(shown).dump()));
    CHECK(printable(shown) == shown);
    const std::string line = json(text).dump(-1, ' ', false, json::error_handler_t::replace);
    CHECK(json::parse(printable(line)) == json::parse(line));
  }
}

}  // namespace
}  // namespace hotrow
