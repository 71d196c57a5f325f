// The PTX that twins use, from sm_80 on. All 32 lanes of a warp must call an mma together.
//
// c += a * b, where a is 16 x K and b is K x 8. Lane 4g + t holds, with W values in a word,
//   a0  row g,     the W columns from W t on      a2  row g,     from K / 2 + W t on
//   a1  row g + 8, the same columns               a3  row g + 8, the same columns
//   b0  column g,  the W rows from W t on         b1  column g,  from K / 2 + W t on
//   c[0], c[1]  row g, columns 2t and 2t + 1      c[2], c[3]  the same of row g + 8

// K is 32, and W is 4.
FUNCTION void mma_int8(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, int (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// K is 8, and W is 1. TF32 is FP32 without its lowest 13 bits.
FUNCTION void mma_tf32(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, float (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
