#include "server/chat_images.h"

#include "base/work_watch.h"
#include "engine/engine.h"
#include "engine/vision.h"
#include "image/decode.h"
#include "server/image_url.h"
#include "server/left_out.h"

namespace octavo {

std::vector<std::shared_ptr<const Image>> load_images(Conversation& conversation,
                                                      const ServedModel& model) {
  std::vector<std::shared_ptr<const Image>> images;
  size_t held_bytes = 0;
  // Those that fail count too, since they take as long.
  int tried = 0;
  const auto load = [&](const ImageSource& source) {
    const Vision& vision = *model.engine.vision();
    if (++tried > vision.max_images()) {
      throw_input_error("is one more than the {} images that --limit-mm-per-prompt allows",
                        vision.max_images());
    }
    if (source.has_detail) leave_out_field("detail");
    images.push_back(vision.prepare(
        decode_image(read_image_url(source.url, model.settings.allowed_media_domains))));
    check_in(held_bytes += images.back()->picture.levels.size());
  };
  conversation.images.for_each(
      conversation.messages, [&](const ImageSource& source) -> std::optional<std::string> {
        try {
          load(source);
          return std::nullopt;
        } catch (const InputError& error) {
          if (source.is_tool_result)
            return fmt::format("[An image was left out: it {}.]", error.what());
          throw RequestError(source.field, fmt::format("`{}` {}.", source.field, error.what()));
        }
      });
  return images;
}

}  // namespace octavo
