octavo_library(octavo_checkpoint PUBLIC octavo_base
                                 PRIVATE CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
