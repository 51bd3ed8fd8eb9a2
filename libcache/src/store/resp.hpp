#pragma once

#include <hiredis/hiredis.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "hotrow/tiers/row_source.hpp"

// Commands are written straight into a connection's buffer; hiredis parses the replies.
namespace hotrow::store {

class Decimal {
 public:
  explicit Decimal(std::int64_t value)
      : size_(std::to_chars(digits_.begin(), digits_.end(), value).ptr - digits_.data()) {}
  std::string_view text() const { return {digits_.data(), size_}; }

 private:
  std::array<char, 20> digits_;
  std::size_t size_;
};

/// `*` starts a command of `count` arguments, and `$` an argument of `count` bytes.
inline void append_header(std::string& out, char kind, std::size_t count) {
  (out += kind).append(Decimal(static_cast<std::int64_t>(count)).text()).append("\r\n");
}

inline void append_argument(std::string& out, std::string_view bytes) {
  append_header(out, '$', bytes.size());
  out.append(bytes).append("\r\n");
}

using Words = std::initializer_list<std::string_view>;

/// The caller appends `more_arguments`.
inline void append_command(std::string& out, Words words, std::size_t more_arguments = 0) {
  append_header(out, '*', words.size() + more_arguments);
  for (const std::string_view word : words) append_argument(out, word);
}

inline std::string command_of(Words words) {
  std::string command;
  append_command(command, words);
  return command;
}

struct FreeReply {
  void operator()(redisReply* reply) const { freeReplyObject(reply); }
};
using Reply = std::unique_ptr<redisReply, FreeReply>;

inline std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }

inline const redisReply& element(const redisReply& reply, std::size_t index) {
  if (index >= reply.elements) throw SourceError("the store's answer has an unexpected form");
  return *reply.element[index];
}

/// The server lacks the command, or this user may not run it.
inline bool is_refusal(const redisReply& reply) {
  return reply.type == REDIS_REPLY_ERROR &&
         (text_of(reply).starts_with("NOPERM ") || text_of(reply).starts_with("ERR "));
}

/// An error's text, less the command's arguments, which may be a password or a row.
inline std::string error_of(const redisReply& reply) {
  const std::string_view text = text_of(reply);
  return std::string(text.substr(0, text.find(", with args")));
}

}  // namespace hotrow::store
