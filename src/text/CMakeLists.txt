octavo_library(octavo_text PUBLIC octavo_base
                           PRIVATE simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
