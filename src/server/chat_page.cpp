#include "server/chat_page.h"

namespace octavo {
namespace {

// The page shows a model's words, which anyone who wrote part of the prompt may have chosen. Should
// they ever become markup, it could still run no script and reach no other server.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

struct PageFile {
  std::string_view path;
  const char* type;
  const char* contents;
};

constexpr PageFile kFiles[] = {
    {
        "/",
        "text/html; charset=utf-8",
#include "page/index.html.inc"
    },
    {
        "/chat.css",
        "text/css; charset=utf-8",
#include "page/chat.css.inc"
    },
    {
        "/chat.js",
        "text/javascript; charset=utf-8",
#include "page/chat.js.inc"
    },
    {
        "/render.js",
        "text/javascript; charset=utf-8",
#include "page/render.js.inc"
    },
    {
        "/server.js",
        "text/javascript; charset=utf-8",
#include "page/server.js.inc"
    },
    {
        "/turn.js",
        "text/javascript; charset=utf-8",
#include "page/turn.js.inc"
    },
};

}  // namespace

std::optional<HttpReply> chat_page_file(std::string_view path) {
  for (const PageFile& file : kFiles) {
    if (file.path != path) continue;
    return HttpReply{.headers = {{"content-type", file.type},
                                 {"content-security-policy", kPolicy},
                                 {"x-content-type-options", "nosniff"},
                                 {"referrer-policy", "no-referrer"},
                                 {"cache-control", "no-cache"}},
                     .body = file.contents};
  }
  return std::nullopt;
}

}  // namespace octavo
