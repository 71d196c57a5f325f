octavo_test(octavo_checkpoint_test octavo_model)
octavo_test_tool(checkpoint_tool tool/main.cpp octavo_model)
# The tool's time goes into the library, and optimizing its JSON is slow.
target_compile_options(checkpoint_tool PRIVATE -O0)
