octavo_test(octavo_text_test octavo_text)
octavo_test_tool(text_driver driver/text_driver.cpp octavo_text)
add_subdirectory(output)
octavo_test_tool(grammar_driver driver/grammar_driver.cpp octavo_text)
