// Backend::map_rows and Backend::convolve. Along x are the rows, and along y chunks of columns.

FUNCTION size_t place_of(struct MapOperand operand, int width, int group, int column) {
  const size_t first = (size_t)GROUP_X * operand.row_width + operand.first;
  if (operand.spread == kSpreadPerGroup) return first + group;
  return first + (operand.spread == kSpreadEach ? group * width : 0) + column;
}

FUNCTION void put_mapped(GLOBAL float* at, float kept, float value) {
  *at = kept != 0.0f ? fma(*at, kept, value) : value;
}

// With a norm, or a sum over columns, a row is one chunk.
KERNEL(kMediumGroup)
map_rows(GLOBAL const float* in, GLOBAL const float* other, GLOBAL const float* gains,
         GLOBAL float* out, struct MapArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  const int end = min((GROUP_Y + 1) * args.chunk, args.width);
  for (int group = 0; group < args.groups; ++group) {
    const size_t normed =
        (size_t)GROUP_X * args.in.row_width + args.normed_first + group * args.normed_stride;
    const float factor = norm_factor(in + normed, args.normed_count, args.epsilon, room, kMediumGroup);
    const float kept = args.out.spread == kSpreadPerColumn && group > 0 ? 1.0f : args.kept;
    float sum = 0.0f;
    for (int i = GROUP_Y * args.chunk + THREAD; i < end; i += kMediumGroup) {
      float value = in[place_of(args.in, args.width, group, i)];
      if (args.normed_count > 0) value = value * factor * gains[group * args.width + i];
      value = activated(args.activation, value * args.in_scale) * args.scale;
      if (args.other.row_width > 0) value *= other[place_of(args.other, args.width, group, i)];
      sum += value;
      if (args.out.spread == kSpreadPerGroup) continue;
      put_mapped(out + place_of(args.out, args.width, group, i), kept, value);
    }
    sum = group_sum(sum, room, kMediumGroup);
    if (args.out.spread == kSpreadPerGroup && THREAD == 0) {
      put_mapped(out + place_of(args.out, args.width, group, 0), kept, sum);
    }
    BARRIER();
  }
}

KERNEL(kMediumGroup)
keep_rows(GLOBAL const int* batch, GLOBAL const float* in, POOL_PARAMETERS, struct KeepArgs args) {
  const int i = GROUP_Y * kMediumGroup + THREAD;
  if (i >= args.kept.width) return;
  kept_row(POOL, args.kept, batch, GROUP_X, batch_row(batch, GROUP_X)->position)[i] =
      in[(size_t)GROUP_X * args.row_width + args.first + i];
}

KERNEL(kMediumGroup)
convolve_rows(GLOBAL const int* batch, GLOBAL const float* filters, GLOBAL float* out,
              POOL_PARAMETERS, struct ConvolveArgs args) {
  const int i = GROUP_Y * kMediumGroup + THREAD;
  if (i >= args.kept.width) return;
  float sum = 0.0f;
  for (int tap = 0; tap < args.taps; ++tap) {
    const int position = batch_row(batch, GROUP_X)->position - (args.taps - 1 - tap) * args.dilation;
    if (position < 0) continue;
    sum = fma(filters[tap * args.kept.width + i], kept_row(POOL, args.kept, batch, GROUP_X, position)[i], sum);
  }
  out[(size_t)GROUP_X * args.kept.width + i] += silu(sum);
}
