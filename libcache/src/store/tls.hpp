#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "hotrow/store/valkey_source.hpp"

struct ssl_st;
struct ssl_ctx_st;

// TLS on OpenSSL, since hiredis is often built without it. It works on bytes and not on a socket,
// so plain and encrypted connections share their time-outs.
namespace hotrow::store {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

/// The file in which the system keeps the certificates that it trusts; empty if it has none.
/// OpenSSL's default is a folder of the environment that it was built in.
std::filesystem::path system_roots(const std::filesystem::path& root = "/");

/// Null unless `options.tls`.
TlsContext make_tls_context(const StoreOptions& options);

/// The client's side of one connection. Failures throw SourceError.
class Tls {
 public:
  /// The certificate must be for `host` or for `url_host`, since a cluster may announce its nodes
  /// by addresses that its certificates lack.
  Tls(const TlsContext& context, const std::string& host, std::string url_host);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  /// Appends to `wire` what is to be sent. Takes all of `plain` once the handshake is over.
  void encrypt(std::string& plain, std::string& wire);
  /// Replaces `plain` by what can be read now that `wire` has arrived.
  void decrypt(std::string_view wire, std::string& plain);

 private:
  bool succeeded(int result) const;

  std::string url_host_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace hotrow::store
