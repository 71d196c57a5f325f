// What a forward pass must do, and where its time went.
#pragma once

#include <string>

namespace octavo {

// A multiply-add counts as two.
struct Arithmetic {
  double int8_ops = 0;
  double float_ops = 0;
};

// The least work for one token.
struct TokenCost {
  // Of the linear layers and experts that it passes, the head, and any recurrent state.
  double fixed_bytes = 0;
  Arithmetic layers;
  // Only for a token whose logits are wanted.
  Arithmetic head;
  // Both for each position that it attends to.
  double kv_bytes_per_position = 0;
  double attention_ops_per_position = 0;
  // The same for the layers that see no more than `window` positions, which those two leave out.
  int window = 0;
  double window_bytes_per_position = 0;
  double window_ops_per_position = 0;
};

// All calls of one operation.
struct OperationTime {
  std::string name;
  double prefill_s = 0;
  double decode_s_per_token = 0;
};

}  // namespace octavo
