#include "quantize/rounding/codes.h"

#include "checkpoint/checkpoint_writer.h"

namespace octavo {

float scale_for(float largest, DType codes, DType stored_as) {
  const float least = stored_as == DType::kFloat16 ? 0x1p-23F : 0x1p-60F;
  const float exact = std::max(largest / (codes == DType::kInt8 ? kInt8Max : kFloat8Max), least);
  const float nearest = round_to(stored_as, exact);
  if (nearest >= exact) return nearest;
  return stored_as == DType::kFloat16 ? from_float16(std::min(to_float16(exact) + 1, 0x7BFF))
                                      : from_bfloat16(to_bfloat16(exact) + 1);
}

}  // namespace octavo
