#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <utility>

#include "commands/metrics.hpp"
#include "hotrow/spec/printable.hpp"
#include "net/listener.hpp"

namespace hotrow::admin {
namespace {

namespace http = boost::beast::http;

constexpr Clock::duration kTimeToScrape = 10s;

/// One request and its response. Beast refuses a head above 8 KiB, and any body.
class Scrape : public std::enable_shared_from_this<Scrape> {
 public:
  Scrape(Connection connection, Caches& caches)
      : connection_(std::move(connection)), caches_(caches) {}

  void start() {
    connection_.close_after(kTimeToScrape, weak_from_this());
    http::async_read(connection_.socket, input_, request_,
                     [self = shared_from_this()](const error_code& error, std::size_t) {
                       self->respond(error);
                     });
  }

 private:
  void respond(const error_code& error) {
    if (error) {
      fill(http::status::bad_request, "not an HTTP request without a body\n");
    } else if (request_.method() == http::verb::get || request_.method() == http::verb::head) {
      fill_page();
      if (request_.method() == http::verb::head) response_.body().clear();
    } else {
      fill(http::status::method_not_allowed, "this port is read-only\n");
      response_.set(http::field::allow, "GET, HEAD");
    }
    http::async_write(connection_.socket, response_,
                      [self = shared_from_this()](const error_code&, std::size_t) {});
  }

  void fill_page() {
    const std::string_view target = request_.target();
    const std::string_view path = target.substr(0, target.find('?'));
    try {
      if (path == "/metrics") return fill(http::status::ok, metrics_text(caches_));
      if (path != "/healthz") return fill(http::status::not_found, "try /metrics or /healthz\n");
      for (Cache& cache : caches_) cache.status();  // Throws once a GPU has failed.
      fill(http::status::ok, "ok\n");
    } catch (const std::exception& failure) {
      fill(http::status::service_unavailable, printable(failure.what()) + '\n');
    }
  }

  void fill(http::status status, std::string body) {
    response_.result(status);
    response_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response_.keep_alive(false);
    response_.body() = std::move(body);
    response_.prepare_payload();
  }

  Connection connection_;
  Caches& caches_;
  boost::beast::flat_buffer input_;
  http::request<http::empty_body> request_;
  http::response<http::string_body> response_;
};

}  // namespace

void serve_metrics(Connection connection, Caches& caches) {
  std::make_shared<Scrape>(std::move(connection), caches)->start();
}

}  // namespace hotrow::admin
