// The formats in which a tool's name stands bare, and arguments that are streamed in pieces.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/random.h"
#include "text/chat_template.h"
#include "text/output/call_grammar.h"
#include "text/output/template_traits.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace octavo {
namespace {

ToolSet note_tools(ToolFormat format, bool forced = false) {
  static const auto definitions = std::make_shared<const Json>(Json::parse(R"([
    {"function": {"name": "wait", "parameters": {}}},
    {"function": {"name": "pick", "parameters": {"properties": {
      "a": {"type": "boolean"}, "b": {"enum": ["x", "y"]}, "c": {"const": 1}, "d e": {"const": 2}}}}},
    {"function": {"name": "note", "parameters": {"required": ["size"], "properties": {
      "text": {"type": "string"}, "size": {"enum": [1, [2]]}, "more": {"type": "null"}}}}}])"));
  return {.format = format, .definitions = definitions, .forced = forced};
}

// What a client makes of the segments of a text that comes a character at a time.
struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::pair<std::string, std::string>> calls;
  int whole_calls = 0;
  int pieces = 0;

  Reply(const ParserOptions& options, std::string_view text) {
    OutputParser parser(options);
    std::vector<Segment> segments;
    for (size_t size = 0; !text.empty(); text.remove_prefix(size)) {
      size = first_character(text).size_bytes;
      parser.push(text.substr(0, size), segments);
    }
    parser.finish(segments);
    for (const Segment& segment : segments) add(segment);
  }

  void add(const Segment& segment) {
    EXPECT_EQ(find_invalid_utf8(segment.text), std::string::npos);
    if (segment.starts_call()) calls.emplace_back(segment.name, "");
    whole_calls += segment.ends_call() ? 1 : 0;
    pieces += segment.kind == Segment::Kind::kCall ? 1 : 0;
    if (segment.kind == Segment::Kind::kCall) calls.back().second += segment.text;
    if (segment.kind == Segment::Kind::kContent) content += segment.text;
    if (segment.kind == Segment::Kind::kReasoning) reasoning += segment.text;
  }
};

constexpr std::string_view kNoteArguments =
    R"({"text": "a \"ü\"\n<|</p> it's", "size": [2], "more": null})";

// Each calls `note` with those arguments, and then `wait`.
std::vector<std::pair<ToolFormat, std::string>> spelled_calls() {
  using enum ToolFormat;
  const std::string json = fmt::format(R"({{"name": "note", "arguments": {}}})", kNoteArguments);
  const std::string wait = R"({"name": "wait", "arguments": {}})";
  return {
      {kGemma4,
       "<|tool_call>call:note{text:<|\"|>a \"ü\"\n<|</p> it's<|\"|>,size:[2],more:None}"
       "<tool_call|><|tool_call>call:wait{}<tool_call|>"},
      {kOlmo3, R"(<function_calls>note(text='a "ü"\n<|</p> it\'s', size=(2), more=None))"
               "\nwait()</function_calls>"},
      {kMistralArgs, fmt::format("[TOOL_CALLS]note[ARGS]{}[TOOL_CALLS]wait[CALL_ID]a1[ARGS]{{}}",
                                 kNoteArguments)},
      {kQwen3Xml,
       "<tool_call>\n<function=note>\n<parameter=text>\na \"ü\"\n<|</p> it's\n</parameter>\n"
       "<parameter=size>\n[2]\n</parameter>\n<parameter=more>\nnull\n</parameter>\n"
       "</function>\n</tool_call>\n<tool_call><function=wait></function></tool_call>"},
      {kHermes, fmt::format("<tool_call>{}</tool_call>\n<tool_call>{}</tool_call>", json, wait)},
      {kLlama3Json, json + "; " + wait},
      {kMistral, fmt::format("[{}, {}]", json, wait)}};
}

TEST(StreamedCalls, PiecesAddUpToTheWholeCalls) {
  using testing::Pair;
  for (const auto& [format, text] : spelled_calls()) {
    for (const bool streams : {false, true}) {
      const Reply reply({.tools = note_tools(format), .streams_calls = streams}, "So." + text);
      EXPECT_THAT(reply.calls,
                  testing::ElementsAre(Pair("note", kNoteArguments), Pair("wait", "{}")))
          << text;
      EXPECT_EQ(reply.content, "So.");
      EXPECT_EQ(reply.whole_calls, 2);
      EXPECT_TRUE(streams ? reply.pieces > 12 : reply.pieces == 2) << text;
    }
  }
}

// A client would run a call whose arguments parse.
TEST(StreamedCalls, OneThatIsCutOffOrDamagedNeverLooksWhole) {
  for (const auto& [format, text] : spelled_calls()) {
    for (size_t at = 0; at < text.size(); ++at) {
      const std::string damaged = text.substr(0, at) + "\n]" + text.substr(at);
      for (const std::string& answer : {text.substr(0, at), damaged}) {
        if (find_invalid_utf8(answer) != std::string::npos) continue;
        const Reply whole({.tools = note_tools(format)}, answer);
        Reply streamed({.tools = note_tools(format), .streams_calls = true}, answer);
        std::erase_if(streamed.calls, [](const auto& call) { return !Json::accept(call.second); });
        ASSERT_EQ(streamed.calls, whole.calls) << answer;
        ASSERT_EQ(streamed.whole_calls, whole.whole_calls) << answer;
        ASSERT_TRUE(whole.content.starts_with(streamed.content)) << answer;
      }
    }
  }
}

TEST(NamedCalls, WhateverTheGrammarAllowsIsReadAsACallThatFitsItsSchema) {
  const Tokenizer bytes = Tokenizer::of_bytes();
  for (const ToolFormat format :
       {ToolFormat::kGemma4, ToolFormat::kOlmo3, ToolFormat::kMistralArgs}) {
    ToolSet tools = note_tools(format, /*forced=*/true);
    tools.parallel = false;
    const GrammarMatcher start(GrammarCompiler(bytes, 256).compile(call_grammar(tools)));
    std::set<Json> picks;
    for (uint64_t seed = 0; seed < 400; ++seed) {
      GrammarMatcher matcher = start;
      std::string text;
      for (uint64_t draw = 0; !matcher.is_complete(); ++draw) {
        // A closing quote is unlikely to come by chance.
        const std::string next =
            random_bits(seed, draw) % 50 == 0
                ? std::string(kGemmaQuote)
                : std::string(1, static_cast<char>(' ' + random_bits(~seed, draw) % 95));
        GrammarMatcher tried = matcher;
        if (!tried.try_accept_bytes(next)) continue;
        matcher = tried;
        text += next;
      }
      const Reply reply({.tools = tools}, text);
      ASSERT_EQ(reply.whole_calls, 1) << text;
      const auto& [name, written] = reply.calls.front();
      const Json arguments = Json::parse(written);
      if (name == "pick") picks.insert(arguments.size());
      ASSERT_EQ(arguments.contains("size"), name == "note") << text;
      ASSERT_TRUE(arguments.value("text", Json("")).is_string()) << text;
    }
    EXPECT_GE(picks.size(), 4);
  }
}

TEST(NamedCalls, StrictToolsAreHeldAndOthersAreFree) {
  const Tokenizer bytes = Tokenizer::of_bytes();
  const std::pair<ToolFormat, const char*> spellings[] = {
      {ToolFormat::kGemma4, "<|tool_call>call:{}{{size:{}}}<tool_call|>"},
      {ToolFormat::kOlmo3, "<function_calls>{}(size={})</function_calls>"},
      {ToolFormat::kMistralArgs, R"([TOOL_CALLS]{}[ARGS]{{"size": {}}})"}};
  for (const auto& [format, spelling] : spellings) {
    ToolSet tools = note_tools(format);
    tools.strict = {"note"};
    const GrammarMatcher start(GrammarCompiler(bytes, 256).compile(strict_call_grammar(tools)));
    for (const auto& [name, size] : {std::pair{"note", 1}, {"note", 3}, {"wait", 3}}) {
      GrammarMatcher matcher = start;
      const bool follows =
          matcher.try_accept_bytes("So. " + fmt::format(fmt::runtime(spelling), name, size));
      EXPECT_EQ(follows && matcher.is_complete(), size == 1 || *name == 'w') << spelling;
    }
  }
}

TEST(NamedCalls, AreRecognisedFromTheTemplateWithTheirReasoning) {
  const auto traits_of = [](const std::string& opening, const std::string& call) {
    const std::string text = opening +
                             "{{ tools | tojson }}{% for m in messages %}{{ m.content }}"
                             "{% for c in m.tool_calls or [] %}{% set f = c.function %}" +
                             call + "{% endfor %}{% endfor %}";
    return find_traits(ChatTemplate({.chat_template = TemplateSource{"test", text}}));
  };
  const TemplateTraits gemma = traits_of(
      "{% if enable_thinking %}<|think|>{% endif %}",
      R"(<|tool_call>call:{{ f.name }}{key:<|"|>{{ f.arguments.key }}<|"|>}<tool_call|>)");
  const TemplateTraits mistral = traits_of(
      "[THINK]Like this.[/THINK]", "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}");
  const TemplateTraits olmo = traits_of(
      "", "<function_calls>{{ f.name }}(key={{ f.arguments.key | tojson }})</function_calls>");
  EXPECT_EQ(gemma.format.tools, ToolFormat::kGemma4);
  EXPECT_EQ(mistral.format.tools, ToolFormat::kMistralArgs);
  EXPECT_EQ(olmo.format.tools, ToolFormat::kOlmo3);
  EXPECT_FALSE(olmo.format.reasoning);

  for (const auto& [traits, answer] : {std::pair{gemma, "<|channel>thought\nHm<<channel|>Yes"},
                                       {mistral, "[THINK]Hm<[/THINK]Yes"}}) {
    const Reply reply(
        {.start = find_answer_start(traits, {"Q"}), .reasoning = traits.format.reasoning.value()},
        answer);
    EXPECT_EQ(reply.reasoning + "|" + reply.content, "Hm<|Yes");
  }
}

}  // namespace
}  // namespace octavo
