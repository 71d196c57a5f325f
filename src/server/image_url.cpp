#include "server/image_url.h"

#include <algorithm>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/printable.h"
#include "base/strings.h"
#include "base/work_watch.h"
#include "checkpoint/hub/http_client.h"
#include "image/decode.h"
#include "text/base64.h"

namespace octavo {
namespace {

constexpr int kMaxImageRedirects = 5;
constexpr std::chrono::seconds kMaxHostSilence{10};
constexpr std::chrono::seconds kMaxFetchTime{30};

std::string read_data_url(std::string_view url) {
  const size_t comma = url.find(',');
  if (comma == url.npos || !lower_case(url.substr(0, comma)).ends_with(";base64"))
    throw InputError("must start like data:image/png;base64,");
  std::optional<std::string> bytes = from_base64(url.substr(comma + 1));
  if (!bytes) throw InputError("is not valid Base64");
  return *std::move(bytes);
}

void check_image_host(const std::string& url, std::span<const std::string> allowed_hosts,
                      bool is_redirect) {
  if (origin_of(url).empty()) {
    if (!is_redirect && url.starts_with("http"))
      throw InputError("is not a valid URL. Percent-encode characters such as spaces");
    throw InputError(is_redirect ? "is redirected to an address that is not HTTP"
                                 : "must be a data URL, or an HTTP URL on an allowed host");
  }
  const std::string host = lower_case(parts_of(url).host);
  if (std::ranges::count(allowed_hosts, host) > 0) return;
  throw_input_error(
      "is {} {}, which --allowed-media-domains does not list. Send the image as a data URL",
      is_redirect ? "redirected to" : "on", quoted_excerpt(host));
}

// Of the hub's settings, only the trusted certificates. Above all, not its token.
HttpClient client_for_images(const std::string& url) {
  const HubSettings hub = read_hub_settings({});
  return HttpClient({.endpoint = url, .ca_file = hub.ca_file, .ca_folder = hub.ca_folder});
}

}  // namespace

std::string read_image_url(const std::string& url, std::span<const std::string> allowed_hosts) {
  if (lower_case(url.substr(0, 5)) == "data:") return read_data_url(url);
  check_image_host(url, allowed_hosts, /*is_redirect=*/false);
  std::string bytes;
  const auto receive = [&](int /*status*/, std::string_view piece) {
    if (bytes.size() + piece.size() > kMaxImageFileBytes)
      throw_input_error("is larger than {}", format_bytes(kMaxImageFileBytes));
    check_in(2 * (bytes.size() + piece.size()));
    bytes += piece;
  };
  ClientRequest request = {
      .url = url, .on_body = receive, .timeout = kMaxHostSilence, .total_time = kMaxFetchTime};
  HttpClient client = client_for_images(url);
  for (int redirects = 0; redirects <= kMaxImageRedirects; ++redirects) {
    const HttpResponse response = client.send(request);
    if (response.succeeded()) return bytes;
    if (response.location.empty()) {
      throw_input_error("could not be fetched: {}", response.failure.empty()
                                                        ? fmt::format("status {}", response.status)
                                                        : response.failure);
    }
    request.url = response.location;
    check_image_host(request.url, allowed_hosts, /*is_redirect=*/true);
  }
  throw_input_error("is redirected more than {} times", kMaxImageRedirects);
}

}  // namespace octavo
