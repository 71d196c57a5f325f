octavo_library(octavo_quantize PUBLIC octavo_eval octavo_engine PRIVATE octavo_backend_cpu yaml-cpp)
# Its folders need the same headers.
get_target_property(sources octavo_quantize SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP quantize)
# These loops touch every weight several times, and GCC vectorises them only with these options.
set_source_files_properties(
  calibration/input_recorder.cpp calibration/observer.cpp calibration/statistics.cpp
  rounding/error_feedback.cpp rounding/folding.cpp rounding/rounding.cpp rounding/smoothing.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
