octavo_test(octavo_checkpoint_test octavo_checkpoint)
octavo_test_tool(checkpoint_tool tool/main.cpp octavo_checkpoint)
# The tool's time goes into the library, and optimizing its JSON is slow.
target_compile_options(checkpoint_tool PRIVATE -O0)
