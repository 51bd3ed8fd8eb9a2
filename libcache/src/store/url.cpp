#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "hotrow/spec/text.hpp"
#include "hotrow/store/valkey_source.hpp"

namespace hotrow::store {
namespace {

/// Removes and returns what comes before the first `mark`, and drops the mark.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::size_t end = std::min(text.find(mark), text.size());
  const std::string_view before = text.substr(0, end);
  text.remove_prefix(std::min(end + mark.size(), text.size()));
  return before;
}

unsigned parse_number(std::string_view what, std::string_view text, unsigned least, unsigned most,
                      int base = 10) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  require(error == std::errc{} && end == text.end() && value >= least && value <= most,
          "the store URL's ", what, " must be a number from ", least, " to ", most);
  return value;
}

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i];
      continue;
    }
    require(i + 2 < text.size() && std::isxdigit(static_cast<unsigned char>(text[i + 1])) != 0 &&
                std::isxdigit(static_cast<unsigned char>(text[i + 2])) != 0,
            "a % in the store URL must be followed by two hex digits; write % itself as %25");
    plain += static_cast<char>(parse_number("escape", text.substr(i + 1, 2), 0, 255, 16));
    i += 2;
  }
  return plain;
}

void parse_address(std::string_view text, StoreOptions& options) {
  if (text.starts_with('[')) {
    options.host = take_until(text, "]").substr(1);
    if (text.starts_with(':')) text.remove_prefix(1);
  } else {
    options.host = take_until(text, ":");
  }
  require(!options.host.empty(), "the store URL names no host");
  if (!text.empty()) options.port = parse_number("port", text, 1, 65535);
}

void parse_parameter(std::string_view text, StoreOptions& options) {
  const std::string_view name = take_until(text, "=");
  if (name == "table") {
    options.table = unescape(text);
  } else if (name == "timeout_ms") {
    options.timeout = std::chrono::milliseconds(parse_number(name, text, 1, 3'600'000));
  } else if (name == "retries") {
    options.retries = parse_number(name, text, 0, 100);
  } else if (name == "max_age_ms") {
    options.max_age = std::chrono::milliseconds(parse_number(name, text, 1, 1'000'000'000));
  } else if (name == "ca") {
    options.ca_file = unescape(text);
  } else if (name == "cert") {
    options.cert_file = unescape(text);
  } else {
    require(name == "key",
            "a store URL takes only the parameters table, timeout_ms, retries, max_age_ms, ca, "
            "cert and key");
    options.key_file = unescape(text);
  }
}

}  // namespace

StoreOptions parse_store_url(std::string_view url) {
  constexpr std::array kSchemes{"redis", "valkey", "rediss", "valkeys"};
  const std::string scheme = lower_case(take_until(url, "://"));
  const auto known = std::ranges::find(kSchemes, scheme);
  require(known != kSchemes.end(), "a store URL starts with redis:// or, for TLS, rediss://");
  StoreOptions options{.tls = known - kSchemes.begin() >= 2};

  const char* password = std::getenv("HOTROW_STORE_PASSWORD");
  // The last @, so that no part of an unescaped password is taken for a host and shown.
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    std::string_view credentials = url.substr(0, at);
    url.remove_prefix(at + 1);
    if (password != nullptr || credentials.find(':') != std::string_view::npos) {
      options.user = unescape(take_until(credentials, ":"));
    }
    options.password = unescape(credentials);
  }
  if (options.password.empty() && password != nullptr) options.password = password;

  std::string_view path = take_until(url, "?");
  parse_address(take_until(path, "/"), options);
  if (!path.empty()) options.database = parse_number("database", path, 0, 65535);
  while (!url.empty()) parse_parameter(take_until(url, "&"), options);
  return options;
}

}  // namespace hotrow::store
