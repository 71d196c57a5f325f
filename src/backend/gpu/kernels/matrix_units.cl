// multiply_tiled_int8 on the matrix units of Intel's and AMD's cards. The sums are exact, so the bits
// are the same. MATRIX_LANES is the size of the sub-group that runs one instruction, and so says which
// unit there is: 8 or 16 for XMX, 32 for WMMA, 64 for MFMA.
//
// An instruction makes kUnitTokens x kUnitRows sums over kUnitBytes columns. Each kind gives a lane's
// operands, from lines of staged bytes, and the token of its i-th sum. Its row is lane % kUnitRows.
#ifdef MATRIX_LANES

// The gap keeps lines out of one another's banks.
enum { kLineUnits = kBlockUnits + 1, kLineBytes = kLineUnits * kUnit };

#define LANE (THREAD % MATRIX_LANES)

#if MATRIX_LANES <= 16

enum { kUnitTokens = 8, kUnitRows = MATRIX_LANES, kUnitBytes = 32, kLaneSums = 8 };
typedef int8 LaneSums;
#if MATRIX_LANES == 8
typedef int TokenPart;
typedef int8 TokenParts;
#else
typedef short TokenPart;
typedef short8 TokenParts;
#endif

FUNCTION TokenParts token_operand(LOCAL const u8* lines) {
  LOCAL const TokenPart* own = (LOCAL const TokenPart*)lines + LANE;
  const int line = kLineBytes / sizeof(TokenPart);
  return (TokenParts)(own[0], own[line], own[2 * line], own[3 * line], own[4 * line], own[5 * line],
                      own[6 * line], own[7 * line]);
}

FUNCTION int8 row_operand(LOCAL const u8* lines) {
  LOCAL const int4* own = (LOCAL const int4*)(lines + LANE * kLineBytes);
  return (int8)(own[0], own[1]);
}

FUNCTION int token_of_sum(int i) { return i; }
// Older compilers have the instruction, but no header declares it.
#ifndef intel_sub_group_i8_i8_matrix_mad_k32
int8 __attribute__((overloadable)) intel_sub_group_i8_i8_matrix_mad_k32(TokenParts, int8, int8);
#endif
#define MULTIPLY_UNIT(tokens, rows, sums) intel_sub_group_i8_i8_matrix_mad_k32(tokens, rows, sums)

#elif MATRIX_LANES == 32

enum { kUnitTokens = 16, kUnitRows = 16, kUnitBytes = 16, kLaneSums = 8 };
typedef int8 LaneSums;

FUNCTION int4 row_operand(LOCAL const u8* lines) {
  return *(LOCAL const int4*)(lines + LANE % 16 * kLineBytes);
}

FUNCTION int4 token_operand(LOCAL const u8* lines) { return row_operand(lines); }
FUNCTION int token_of_sum(int i) { return 2 * i + LANE / 16; }
#define MULTIPLY_UNIT(tokens, rows, sums) \
  __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, tokens, true, rows, sums, false)

#else

enum { kUnitTokens = 16, kUnitRows = 16, kUnitBytes = 32, kLaneSums = 4 };
typedef int4 LaneSums;

FUNCTION long row_operand(LOCAL const u8* lines) {
  return ((LOCAL const long*)(lines + LANE % 16 * kLineBytes))[LANE / 16];
}

FUNCTION long token_operand(LOCAL const u8* lines) { return row_operand(lines); }
FUNCTION int token_of_sum(int i) { return LANE / 16 * 4 + i; }
#define MULTIPLY_UNIT(tokens, rows, sums) \
  __builtin_amdgcn_mfma_i32_16x16x32_i8(tokens, rows, sums, 0, 0, 0)

#endif

// A sub-group's tiles have the same rows, and follow one another in tokens.
enum { kOwnTiles = kBlock * kBlock / kLargeGroup / kLaneSums, kTilesAcross = kBlock / kUnitRows };

KERNEL(kLargeGroup) multiply_tiled_matrix(PRODUCT_PARAMETERS) {
  LOCAL_ARRAY uint4 rows[kBlock * kLineUnits];
  LOCAL_ARRAY uint4 tokens[kBlock * kLineUnits];
  LOCAL_ARRAY int sums[kBlock * kBlock];
  const struct Share share = share_of(routing, args, GROUP_X * kBlock, GROUP_Y, kBlock);
  if (share.tokens == 0) return;
  const int units = args.piece.columns / kUnit;
  const int first_row = THREAD / MATRIX_LANES % kTilesAcross * kUnitRows;
  const int first_token = THREAD / MATRIX_LANES / kTilesAcross * kOwnTiles * kUnitTokens;
  GLOBAL const uint4* next_row = weights + THREAD / kBlock * kPanelRows +
                                 first_unit_of(args.piece, share.matrix_row + THREAD % kBlock);
  GLOBAL const uint4* next_token =
      in + (size_t)token_row(routing, args, share, THREAD / kBlockUnits) * units + THREAD % kBlockUnits;

  LaneSums tiles[kOwnTiles];
  UNROLL for (int tile = 0; tile < kOwnTiles; ++tile) tiles[tile] = (LaneSums)(0);
  uint4 row_unit = *next_row;
  uint4 token_unit = *next_token;
  for (int done = kBlockUnits; done <= units; done += kBlockUnits) {
    rows[THREAD % kBlock * kLineUnits + THREAD / kBlock] = row_unit;
    tokens[THREAD / kBlockUnits * kLineUnits + THREAD % kBlockUnits] = token_unit;
    BARRIER();
    if (done < units) {
      row_unit = next_row[done * kPanelRows];
      token_unit = next_token[done];
    }
    UNROLL for (int column = 0; column < kBlock; column += kUnitBytes) {
      LOCAL const u8* row_lines = (LOCAL const u8*)rows + first_row * kLineBytes + column;
      UNROLL for (int tile = 0; tile < kOwnTiles; ++tile) {
        LOCAL const u8* token_lines =
            (LOCAL const u8*)tokens + (first_token + tile * kUnitTokens) * kLineBytes + column;
        tiles[tile] = MULTIPLY_UNIT(token_operand(token_lines), row_operand(row_lines), tiles[tile]);
      }
    }
    BARRIER();
  }

  // A gate's two rows lie in two lanes, so they meet in local memory.
  UNROLL for (int i = 0; i < kOwnTiles * kLaneSums; ++i) {
    const int token = first_token + i / kLaneSums * kUnitTokens + token_of_sum(i % kLaneSums);
    sums[token * kBlock + first_row + LANE % kUnitRows] = tiles[i / kLaneSums][i % kLaneSums];
  }
  BARRIER();
  for (int i = 2 * THREAD; i < share.tokens * kBlock; i += 2 * kLargeGroup) {
    const int at = token_row(routing, args, share, i / kBlock);
    finish_pair(row_factors, out, args, share, i % kBlock, at, in_scales[at], (float)sums[i],
                (float)sums[i + 1]);
  }
  REJOIN();
}

#endif
