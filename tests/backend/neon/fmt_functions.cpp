// The compiled part of fmt, which the host's library cannot supply for Arm.
#include <fmt/format-inl.h>
