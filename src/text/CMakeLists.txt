octavo_library(octavo_text PUBLIC octavo_base
                           PRIVATE OpenSSL::Crypto simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
