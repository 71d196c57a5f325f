// What a prompt's images mean to the scheduler and to a step.
#pragma once

#include <span>
#include <vector>

#include "engine/request.h"
#include "ops/batch.h"
#include "sched/scheduler.h"

namespace octavo {

std::vector<ContentMark> marks_of(std::span<const PromptImage> images);

// For the batch's last span, which is of the sequence that has these.
void add_image_rows(std::span<const PromptImage> images, Batch& batch);

}  // namespace octavo
