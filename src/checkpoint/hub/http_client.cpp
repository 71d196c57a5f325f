#include "checkpoint/hub/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/strings.h"
#include "base/work_watch.h"

namespace octavo {
namespace {

struct Transfer {
  CURL* curl = nullptr;
  const ClientRequest* request = nullptr;
  // An exception must not pass through libcurl's frames.
  std::exception_ptr thrown;
  size_t ignored_bytes = 0;
  std::string error_body;
};

int status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

size_t receive_body(char* data, size_t /*one*/, size_t size_bytes, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const int status = status_of(transfer.curl);
  if (status / 100 != 2) {
    // An error page or a redirect's text is read to its end only to keep the connection.
    constexpr size_t kMaxIgnoredBytes = 1 << 20;
    constexpr size_t kMaxKeptBytes = 4096;
    transfer.error_body.append(data,
                               std::min(size_bytes, kMaxKeptBytes - transfer.error_body.size()));
    transfer.ignored_bytes += size_bytes;
    return transfer.ignored_bytes <= kMaxIgnoredBytes ? size_bytes : 0;
  }
  try {
    transfer.request->on_body(status, {data, size_bytes});
    return size_bytes;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

// libcurl calls it about once a second, also while the server is silent.
int watch_transfer(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  try {
    check_in();
    return 0;
  } catch (...) {
    static_cast<Transfer*>(context)->thrown = std::current_exception();
    return 1;
  }
}

void read_headers(CURL* curl, HttpResponse& response) {
  curl_header* header = nullptr;
  while ((header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr) {
    response.headers[lower_case(header->name)] = header->value;
  }
  const char* location = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr) response.location = location;
  curl_off_t retry_after_s = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
  response.retry_after = std::chrono::seconds(std::max<curl_off_t>(retry_after_s, 0));
}

std::string describe_failure(CURLcode code, std::string_view detail) {
  std::string text = excerpt(detail.empty() ? curl_easy_strerror(code) : detail);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    text += "; SSL_CERT_FILE names the trusted certificates";
  }
  return text;
}

std::string take_curl_string(char* text) {
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text == nullptr ? "" : text;
}

CURL* open_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  OCTAVO_CHECK(curl != nullptr);
  return curl;
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(const HubSettings& settings)
    : curl_(open_handle(), curl_easy_cleanup),
      endpoint_origin_(origin_of(settings.endpoint)),
      token_(settings.token) {
  if (endpoint_origin_.empty()) {
    throw_input_error("HF_ENDPOINT must be a URL that starts with https:// or http://.");
  }
  constexpr long kBufferBytes = 512 << 10;
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "octavo");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch_transfer);
  if (!settings.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file.c_str());
  if (!settings.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_folder.c_str());
  }
}

void HttpClient::use_no_proxy() { curl_easy_setopt(curl_.get(), CURLOPT_PROXY, ""); }

HttpResponse HttpClient::send(const ClientRequest& request) {
  const std::string origin = origin_of(request.url);
  if (origin.empty()) return {.failure = "it redirects to an address that is not HTTP"};

  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  if (!token_.empty() && origin == endpoint_origin_) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + token_).c_str());
  }
  if (request.first_byte > 0) {
    curl_slist_append(headers.get(), fmt::format("Range: bytes={}-", request.first_byte).c_str());
  }
  CURL* curl = curl_.get();
  const bool head = !request.on_body;
  const long timeout_s = request.timeout.count();
  Transfer transfer{.curl = curl, .request = &request};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
  if (!request.json_body.empty()) {
    curl_slist_append(headers.get(), "Content-Type: application/json");
    // Or libcurl would wait for leave to send a large body.
    curl_slist_append(headers.get(), "Expect:");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.json_body.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout_s);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout_s);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, head ? timeout_s : long{request.total_time.count()});
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);

  HttpResponse response{.status = status_of(curl), .error_body = transfer.error_body};
  if (response.status != 0) read_headers(curl, response);
  if (code != CURLE_OK) response.failure = describe_failure(code, detail.data());
  return response;
}

UrlParts parts_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    return take_curl_string(text);
  };
  return {part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT), part(CURLUPART_PATH)};
}

std::string origin_of(const std::string& url) {
  const UrlParts parts = parts_of(url);
  if (parts.scheme != "http" && parts.scheme != "https") return "";
  return fmt::format("{}://{}{}{}", parts.scheme, parts.host, parts.port.empty() ? "" : ":",
                     parts.port);
}

std::string escape_segment(std::string_view text) {
  if (text.empty()) return "";
  return take_curl_string(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
}

std::string unescape_segment(const std::string& text) {
  return take_curl_string(curl_easy_unescape(nullptr, text.c_str(), 0, nullptr));
}

}  // namespace octavo
