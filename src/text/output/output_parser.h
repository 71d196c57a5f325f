// Splits an answer into reasoning, content and tool calls. It takes a byte at a time and never
// takes back what it gave, so a stream and a whole reply agree however the text is cut. Only a call
// that is streamed in pieces can turn out to be none, and it then stays unfinished.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/output/call_finder.h"

namespace octavo {

enum class AnswerStart {
  kContent,
  // All is reasoning until its closing tag, with or without the opening one.
  kReasoning,
  // Reasoning only if the answer opens with its tag.
  kEither,
};

struct ParserOptions {
  AnswerStart start = AnswerStart::kContent;
  // Without these, calls stay text.
  std::optional<ToolSet> tools;
  ReasoningFormat reasoning = ReasoningFormat::kQwen3;
  // A call's arguments come as they are written, and not only when they are whole.
  bool streams_calls = false;
};

struct Segment {
  enum class Kind { kReasoning, kContent, kCall };

  Kind kind = Kind::kContent;
  // Never empty. A call's pieces add up to its arguments: a JSON object, once one of them ends it.
  std::string text;
  // Only the first piece of a call has it.
  std::string name;
  // More of the call is to come.
  bool is_unfinished = false;

  bool starts_call() const { return !name.empty(); }
  bool ends_call() const { return kind == Kind::kCall && !is_unfinished; }

  bool operator==(const Segment&) const = default;
};

class OutputParser {
 public:
  explicit OutputParser(const ParserOptions& options);

  // These append to `out`, and join text to a last segment of its kind. If the pushed text is whole
  // characters, so is each segment.
  void push(std::string_view text, std::vector<Segment>& out);
  // Releases what was held back. Nothing is pushed after it.
  void finish(std::vector<Segment>& out);

  bool in_reasoning() const { return kind_ == Segment::Kind::kReasoning; }

 private:
  void read_opening(char byte, std::vector<Segment>& out);
  void leave_opening(std::vector<Segment>& out);
  void read(char byte, std::vector<Segment>& out);
  void close_reasoning(std::vector<Segment>& out);
  void find_calls(std::string_view text, std::vector<Segment>& out);
  void take(CallFinder::Found found, std::vector<Segment>& out);
  void emit_text(std::string_view text, std::vector<Segment>& out);
  void emit_call_so_far(std::vector<Segment>& out);
  void emit_call(ToolCall call, std::vector<Segment>& out);

  std::optional<CallFinder> finder_;
  Tags reasoning_tags_;
  bool streams_calls_;
  bool parallel_calls_;
  // What may stand between calls.
  std::string_view gap_bytes_;

  Segment::Kind kind_;
  bool at_opening_;
  // What may be a tag of reasoning, with the blanks before the opening one.
  std::string tag_;
  size_t opened_bytes_ = 0;

  // Blanks are dropped if they are all the text next to a call. In reasoning this also holds the
  // text of `drafts_`.
  std::string gap_;
  bool in_gap_ = true;
  // Calls within reasoning. They count only if the answer ends with them.
  std::vector<ToolCall> drafts_;
  bool has_called_ = false;
  // What has been given of a call that is not whole yet.
  ToolCall streamed_;
};

}  // namespace octavo
