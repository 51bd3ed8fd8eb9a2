#include "store/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <cstdlib>

#include "store/socket.hpp"

namespace hotrow::store {
namespace {

std::string take_error() {
  std::array<char, 256> text{};
  ERR_error_string_n(ERR_get_error(), text.data(), text.size());
  ERR_clear_error();
  return text.data();
}

void check_file(int result, const std::string& path) {
  if (result != 1) refuse("cannot use ", path, " for TLS: ", take_error());
}

/// OpenSSL's usual variables replace the system's roots.
void trust_system_roots(SSL_CTX* context) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  const std::string folder = variable("SSL_CERT_DIR");
  std::string file = variable("SSL_CERT_FILE");
  if (file.empty()) file = system_roots();
  require(!file.empty() || !folder.empty(),
          "this system has no root certificates; install them, or give ca in the store URL");
  if (!file.empty()) check_file(SSL_CTX_load_verify_file(context, file.c_str()), file);
  if (!folder.empty()) check_file(SSL_CTX_load_verify_dir(context, folder.c_str()), folder);
}

bool is_ip_address(const std::string& host) {
  ASN1_OCTET_STRING* address = a2i_IPADDRESS(host.c_str());
  const bool parsed = address != nullptr;
  ASN1_OCTET_STRING_free(address);
  return parsed;
}

/// Overrules a mismatch of the node's name, and no other fault, if the URL's host matches.
int accept_url_host(int verified, X509_STORE_CTX* chain) {
  const int error = X509_STORE_CTX_get_error(chain);
  if (verified == 1 ||
      (error != X509_V_ERR_HOSTNAME_MISMATCH && error != X509_V_ERR_IP_ADDRESS_MISMATCH)) {
    return verified;
  }
  const auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const std::string& host = *static_cast<const std::string*>(SSL_get_app_data(ssl));
  X509* certificate = X509_STORE_CTX_get0_cert(chain);
  const int match = is_ip_address(host)
                        ? X509_check_ip_asc(certificate, host.c_str(), 0)
                        : X509_check_host(certificate, host.data(), host.size(), 0, nullptr);
  if (match != 1) return 0;
  X509_STORE_CTX_set_error(chain, X509_V_OK);
  return 1;
}

}  // namespace

std::filesystem::path system_roots(const std::filesystem::path& root) {
  // Debian, Arch and Alpine; Red Hat, in two places; SUSE; others.
  for (const char* file :
       {"etc/ssl/certs/ca-certificates.crt", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/ca-bundle.pem", "etc/ssl/cert.pem"}) {
    std::error_code unreadable;
    if (std::filesystem::exists(root / file, unreadable)) return root / file;
  }
  return {};
}

TlsContext make_tls_context(const StoreOptions& options) {
  const auto no_fork = delay_fork();
  const auto& [ca, cert, key] = std::tie(options.ca_file, options.cert_file, options.key_file);
  require(options.tls || (ca + cert + key).empty(), "ca, cert and key need TLS (rediss://)");
  if (!options.tls) return nullptr;
  require(cert.empty() == key.empty(), "give both cert and key, or neither");
  const TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) throw SourceError(take_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, accept_url_host);
  if (ca.empty()) {
    trust_system_roots(context.get());
  } else {
    check_file(SSL_CTX_load_verify_file(context.get(), ca.c_str()), ca);
  }
  if (!cert.empty()) {
    check_file(SSL_CTX_use_certificate_chain_file(context.get(), cert.c_str()), cert);
    check_file(SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM), key);
  }
  return context;
}

Tls::Tls(const TlsContext& context, const std::string& host, std::string url_host)
    : url_host_(std::move(url_host)), ssl_(nullptr, SSL_free) {
  const auto no_fork = delay_fork();
  ssl_.reset(SSL_new(context.get()));
  if (!ssl_) throw SourceError(take_error());
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(ssl_.get());
  SSL_set_app_data(ssl_.get(), &url_host_);
  const bool by_address =
      X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) == 1;
  const std::string& name = by_address ? url_host_ : host;
  if ((!by_address && SSL_set1_host(ssl_.get(), host.c_str()) != 1) ||
      (!is_ip_address(name) && SSL_set_tlsext_host_name(ssl_.get(), name.c_str()) != 1)) {
    throw SourceError(take_error());
  }
}

Tls::~Tls() {
  const auto no_fork = delay_fork();
  ssl_.reset();
}

bool Tls::succeeded(int result) const {
  if (result == 1) return true;
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return false;
  if (error == SSL_ERROR_ZERO_RETURN) throw SourceError("it closed the connection");
  const long verdict = SSL_get_verify_result(ssl_.get());
  const std::string cause = take_error();
  throw SourceError(concat("TLS failed: ",
                           verdict == X509_V_OK ? cause : X509_verify_cert_error_string(verdict)));
}

void Tls::encrypt(std::string& plain, std::string& wire) {
  const auto no_fork = delay_fork();
  ERR_clear_error();
  std::size_t written = 0;
  if (succeeded(SSL_do_handshake(ssl_.get())) && !plain.empty() &&
      succeeded(SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &written))) {
    plain.clear();
  }
  BIO* out = SSL_get_wbio(ssl_.get());
  char* bytes = nullptr;
  const long count = BIO_get_mem_data(out, &bytes);
  wire.append(bytes, count);
  BIO_reset(out);
}

void Tls::decrypt(std::string_view wire, std::string& plain) {
  const auto no_fork = delay_fork();
  ERR_clear_error();
  BIO_write(SSL_get_rbio(ssl_.get()), wire.data(), static_cast<int>(wire.size()));
  plain.clear();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  std::size_t count = 0;
  int result = 0;
  while ((result = SSL_read_ex(ssl_.get(), record.data(), record.size(), &count)) == 1) {
    plain.append(record.data(), count);
  }
  // A server's last words, such as why it refuses, come before its closing.
  if (plain.empty()) succeeded(result);
}

}  // namespace hotrow::store
