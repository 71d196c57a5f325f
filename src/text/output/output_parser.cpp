#include "text/output/output_parser.h"

#include <utility>

namespace octavo {

OutputParser::OutputParser(const ParserOptions& options)
    : finder_(options.tools),
      reasoning_tags_(tags_of(options.reasoning)),
      streams_calls_(options.streams_calls),
      parallel_calls_(options.tools && options.tools->parallel),
      gap_bytes_(options.tools && options.tools->format == ToolFormat::kLlama3Json ? "; \t\r\n"
                                                                                   : kBlanks),
      kind_(options.start == AnswerStart::kReasoning ? Segment::Kind::kReasoning
                                                     : Segment::Kind::kContent),
      at_opening_(options.start != AnswerStart::kContent) {}

void OutputParser::push(std::string_view text, std::vector<Segment>& out) {
  for (const char byte : text) at_opening_ ? read_opening(byte, out) : read(byte, out);
  if (streams_calls_ && finder_ && !in_reasoning()) emit_call_so_far(out);
}

void OutputParser::finish(std::vector<Segment>& out) {
  if (at_opening_) leave_opening(out);
  find_calls(std::exchange(tag_, {}), out);
  if (finder_) {
    CallFinder::Found rest = finder_->finish();
    // A call that was cut off has been given as far as it goes.
    if (!rest.call && !streamed_.name.empty()) return;
    take(std::move(rest), out);
  }
  for (ToolCall& call : drafts_) emit_call(std::move(call), out);
  if (!has_called_) emit_text({}, out);
}

void OutputParser::read_opening(char byte, std::vector<Segment>& out) {
  tag_ += byte;
  if (opened_bytes_ == 0 && is_blank(byte)) return;
  if (byte != reasoning_tags_.open[opened_bytes_]) return leave_opening(out);
  if (++opened_bytes_ < reasoning_tags_.open.size()) return;
  tag_.clear();
  at_opening_ = false;
  kind_ = Segment::Kind::kReasoning;
}

void OutputParser::leave_opening(std::vector<Segment>& out) {
  at_opening_ = false;
  for (const char byte : std::exchange(tag_, {})) read(byte, out);
}

void OutputParser::read(char byte, std::vector<Segment>& out) {
  if (!in_reasoning()) return find_calls({&byte, 1}, out);
  if (byte == reasoning_tags_.close.front()) find_calls(std::exchange(tag_, {}), out);
  tag_ += byte;
  if (tag_ == reasoning_tags_.close) return close_reasoning(out);
  if (!reasoning_tags_.close.starts_with(tag_)) find_calls(std::exchange(tag_, {}), out);
}

void OutputParser::close_reasoning(std::vector<Segment>& out) {
  tag_.clear();
  emit_text(finder_ ? finder_->finish().text : "", out);
  kind_ = Segment::Kind::kContent;
  in_gap_ = true;
}

void OutputParser::find_calls(std::string_view text, std::vector<Segment>& out) {
  if (!finder_) return emit_text(text, out);
  for (const char byte : text) take(finder_->push(byte), out);
}

void OutputParser::take(CallFinder::Found found, std::vector<Segment>& out) {
  if (!found.call && !found.text.empty()) streamed_ = {};
  if (found.call) {
    in_gap_ = true;
    if (!in_reasoning()) return emit_call(std::move(*found.call), out);
    drafts_.push_back(std::move(*found.call));
    gap_ += found.text;
  } else if (in_gap_ && found.text.find_first_not_of(gap_bytes_) == std::string::npos) {
    gap_ += found.text;
  } else {
    emit_text(found.text, out);
  }
}

// The gap before the text turns out to be text too.
void OutputParser::emit_text(std::string_view text, std::vector<Segment>& out) {
  in_gap_ = false;
  drafts_.clear();
  if (gap_.empty() && text.empty()) return;
  if (out.empty() || out.back().kind != kind_) out.push_back({kind_});
  out.back().text.append(std::exchange(gap_, {})).append(text);
}

void OutputParser::emit_call_so_far(std::vector<Segment>& out) {
  const auto [name, arguments] = finder_->call_so_far();
  if (arguments.size() <= streamed_.arguments.size() || (has_called_ && !parallel_calls_)) return;
  Segment piece = {.kind = Segment::Kind::kCall,
                   .text = std::string(arguments.substr(streamed_.arguments.size())),
                   .is_unfinished = true};
  if (streamed_.name.empty()) piece.name = streamed_.name = name;
  streamed_.arguments += piece.text;
  out.push_back(std::move(piece));
}

void OutputParser::emit_call(ToolCall call, std::vector<Segment>& out) {
  gap_.clear();
  const ToolCall begun = std::exchange(streamed_, {});
  if (std::exchange(has_called_, true) && !parallel_calls_) return;
  if (call.name == begun.name && call.arguments.starts_with(begun.arguments)) {
    call = {.arguments = call.arguments.substr(begun.arguments.size())};
  }
  out.push_back({Segment::Kind::kCall, std::move(call.arguments), std::move(call.name)});
}

}  // namespace octavo
