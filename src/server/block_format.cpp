#include "server/block_format.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace octavo {

std::string BlockFormat::whole(const Job& job, std::span<const Piece> choices, Usage /*usage*/) {
  events(job, choices.front());
  return dump_json(reply());
}

std::string BlockFormat::events(const Job& /*job*/, const Piece& piece) {
  if (piece.earlier_tokens == 0) start(piece.usage);
  for (const Segment& segment : piece.segments) {
    if (open_block_ && open_block_->kind == segment.kind && !segment.starts_call()) {
      open_block_->text += segment.text;
      open_block_->is_unfinished = segment.is_unfinished;
    } else {
      end_open_block(false);
      open_block(open_block_.emplace(segment));
    }
    extend_block(segment);
    if (segment.ends_call()) end_open_block(false);
  }
  if (piece.finish_reason) {
    end_open_block(piece.finish_reason == FinishReason::kLength);
    finish(piece);
  }
  return take_events();
}

void BlockFormat::end_open_block(bool was_cut) {
  if (open_block_) close_block(*std::exchange(open_block_, std::nullopt), was_cut);
}

void BlockFormat::send(const Json& event) {
  events_ +=
      fmt::format("event: {}\ndata: {}\n\n", event.at("type").get<std::string>(), dump_json(event));
}

std::string BlockFormat::take_events() { return std::exchange(events_, {}); }

}  // namespace octavo
