octavo_library(octavo_sched PUBLIC octavo_ops)
