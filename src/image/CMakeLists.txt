octavo_library(octavo_image PUBLIC octavo_base PRIVATE PkgConfig::images)
