octavo_library(octavo_model PUBLIC octavo_ops)
