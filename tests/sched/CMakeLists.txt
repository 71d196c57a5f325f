octavo_test(octavo_sched_test octavo_sched)
# The simulation is the exception to unoptimized tests.
target_compile_options(octavo_sched_test PRIVATE -O1)
