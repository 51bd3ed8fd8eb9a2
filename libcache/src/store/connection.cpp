#include "store/connection.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace hotrow::store {
namespace {

/// After each reply hiredis moves the rest of its input to the front, so that must be short.
constexpr std::size_t kReadBytes = 32 << 10;

/// The bytes that a call on a socket has moved.
std::size_t moved(ssize_t result) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw SourceError(std::generic_category().message(errno));
}

}  // namespace

Connection::Connection(const Address& address, const StoreOptions& options, const TlsContext& tls)
    : context_(address.host, address.port) {
  if (tls) tls_.emplace(tls, address.host, options.host);

  if (options.user.empty() && options.password.empty()) {
    append_command(outbox_, {"HELLO", "3"});
  } else {
    const std::string user = options.user.empty() ? "default" : options.user;
    append_command(outbox_, {"HELLO", "3", "AUTH", user, options.password});
  }
  if (options.database != 0) {
    append_command(outbox_, {"SELECT", Decimal(options.database).text()});
    ++greetings_due_;
  }
}

bool Connection::send() {
  if (wire_.empty() && tls_) tls_->encrypt(outbox_, wire_);
  if (wire_.empty() && !tls_) wire_.swap(outbox_);
  if (wire_.empty()) return false;
  // hiredis's own writes would raise SIGPIPE in the user's process.
  const std::size_t sent =
      moved(::send(socket(), wire_.data() + wire_sent_, wire_.size() - wire_sent_, MSG_NOSIGNAL));
  wire_sent_ += sent;
  if (wire_sent_ == wire_.size()) {
    wire_.clear();
    wire_sent_ = 0;
  }
  return sent != 0;
}

bool Connection::receive() {
  std::array<char, kReadBytes> buffer;
  const ssize_t result = recv(socket(), buffer.data(), buffer.size(), 0);
  if (result == 0) throw SourceError("it closed the connection");
  std::string_view bytes(buffer.data(), moved(result));
  if (bytes.empty()) return false;
  if (tls_) {
    tls_->decrypt(bytes, decrypted_);
    bytes = decrypted_;
  }
  redisReaderFeed(context_->reader, bytes.data(),
                  bytes.size());  // A failure shows in `next_reply`.
  return true;
}

void Connection::take_greeting(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_ERROR) throw SourceError("cannot log in: " + error_of(reply));
  for (std::size_t i = 0; i + 1 < reply.elements; i += 2) {
    if (text_of(element(reply, i)) != "mode") continue;
    is_cluster_ = text_of(element(reply, i + 1)) == "cluster";
  }
  --greetings_due_;
}

Reply Connection::next_reply() {
  for (;;) {
    void* parsed = nullptr;
    if (redisReaderGetReply(context_->reader, &parsed) != REDIS_OK) {
      throw SourceError(context_->reader->errstr);
    }
    Reply reply(static_cast<redisReply*>(parsed));
    if (!reply || is_logged_in()) return reply;
    take_greeting(*reply);
  }
}

}  // namespace hotrow::store
