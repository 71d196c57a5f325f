octavo_library(octavo_checkpoint PUBLIC octavo_base
                                 PRIVATE CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
# Loading scales every weight, and GCC vectorises that loop only at this level.
set_source_files_properties(quantized_tensor.cpp PROPERTIES COMPILE_OPTIONS -O3)
