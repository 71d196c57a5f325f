octavo_library(octavo_eval PUBLIC octavo_engine PRIVATE octavo_backend_cpu)
# Its loop over each row of logits must be vectorised.
set_source_files_properties(score.cpp PROPERTIES COMPILE_OPTIONS -O3)
