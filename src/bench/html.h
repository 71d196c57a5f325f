// The parts of a self-contained page. Each function escapes the text that it is given.
#pragma once

#include <string>
#include <string_view>

#include "bench/tables.h"

namespace octavo::bench {

// What every such page starts with, up to its title.
inline constexpr std::string_view kPageOpening = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Octavo )";

// `kind` follows "Octavo" in the title.
std::string page_head(std::string_view kind, std::string_view heading);
std::string element(std::string_view tag, std::string_view text);
// What stands between backticks becomes code, as in Markdown.
std::string paragraph(std::string_view text);
std::string caution(std::string_view text);
std::string to_html(const Table& table);

}  // namespace octavo::bench
