# Under the `fuzz` preset these are libFuzzer programs in <build>/fuzz. Other builds only compile
# them, so that they keep up with the code.
add_custom_target(fuzzers)

function(octavo_fuzzer name library)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_compile_options(fuzz_${name} PRIVATE -O0)
  target_link_libraries(fuzz_${name} PRIVATE octavo_test_support ${library})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

octavo_fuzzer(jinja octavo_text)
octavo_fuzzer(safetensors octavo_checkpoint)
octavo_fuzzer(schema octavo_text)
octavo_fuzzer(tokenizer octavo_text)
octavo_fuzzer(tool_calls octavo_text)
