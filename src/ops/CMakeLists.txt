octavo_library(octavo_ops PUBLIC octavo_checkpoint)
# Its loops touch many weights, and GCC vectorises them only at this level.
set_source_files_properties(peak_columns.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(int4_weights.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
