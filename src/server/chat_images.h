#pragma once

#include <memory>
#include <vector>

#include "chat/conversation.h"
#include "engine/request.h"
#include "server/catalog.h"

namespace octavo {

// The images of the messages, in their order. One that cannot be had throws a RequestError, unless
// it is a tool's result: that becomes a note which says why.
std::vector<std::shared_ptr<const Image>> load_images(Conversation& conversation,
                                                      const ServedModel& model);

}  // namespace octavo
