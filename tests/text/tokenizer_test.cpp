#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "support/input_error.h"
#include "text/bpe/nfc.h"
#include "text/small_tokenizer.h"
#include "text/utf8.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Ids = std::vector<TokenId>;

std::string edited(std::string_view from, std::string_view to,
                   std::string json = small_tokenizer_json()) {
  return json.replace(json.find(from), from.size(), to);
}

std::string error_of_file(const std::string& json) {
  return input_error_of([&] { load_tokenizer(json); });
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  EXPECT_EQ(small_tokenizer().encode("abc bc aaa aab"),
            (Ids{kAbc, ' ', kBc, ' ', kAa, 'a', ' ', 'a', kAb}));
  EXPECT_EQ(small_tokenizer().encode(""), Ids{});
}

TEST(Tokenizer, IgnoreMergesTakesAWholePiece) {
  EXPECT_EQ(small_tokenizer().encode("cab"), (Ids{'c', kAb}));
  const Tokenizer whole = load_tokenizer(edited("_merges\": false", "_merges\": true"));
  EXPECT_EQ(whole.encode("cab cabc"), (Ids{kCab, ' ', 'c', kAbc}));
}

TEST(Tokenizer, DropsAByteThatHasNoToken) {
  const Tokenizer tokenizer = load_tokenizer(edited(R"("x": 120)", R"("xx": 120)"));
  EXPECT_EQ(tokenizer.encode("axb x"), (Ids{kAb, ' '}));
}

TEST(Tokenizer, DescribesItsTokens) {
  const Tokenizer& tokenizer = small_tokenizer();
  EXPECT_EQ(tokenizer.size(), kThink + 1);
  EXPECT_EQ(tokenizer.token_name(' '), "Ġ");
  EXPECT_EQ(tokenizer.token_bytes(0xE2), "\xE2");
  EXPECT_EQ(tokenizer.find_token("<end>"), kEnd);
  EXPECT_EQ(tokenizer.find_token(" "), std::nullopt);
  const Ids ids{kThink, -1, kAb, kThink + 1, 0xE2, kEnd};
  EXPECT_EQ(tokenizer.decode(ids), "<think>ab\uFFFD<end>");
  EXPECT_EQ(tokenizer.decode(ids, {.skip_special_tokens = true}), "<think>ab\uFFFD");
}

TEST(Tokenizer, PutsTheTemplatesTokensAroundTheText) {
  const Tokenizer tokenizer = load_tokenizer(edited(R"("post_processor": null)", R"(
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}, {"SpecialToken": {"id": "e"}}],
      "special_tokens": {"s": {"ids": [1, 2]}, "e": {"ids": [261]}}})"));
  EXPECT_EQ(tokenizer.encode("ab"), (Ids{1, 2, kAb, kEnd}));
  EXPECT_EQ(tokenizer.encode("ab", {.add_special_tokens = false}), Ids{kAb});
}

TEST(Tokenizer, AddedTokensStripSpacesAndRespectWords) {
  const Tokenizer tokenizer = load_tokenizer(edited(
      R"({"content": "<think>"})",
      R"({"content": "<s>", "lstrip": true, "rstrip": true}, {"content": "ww", "single_word": true},
         {"content": "\n", "rstrip": true})"));
  EXPECT_EQ(tokenizer.encode("a \u3000<s>\t b"), (Ids{'a', kThink, 'b'}));
  EXPECT_EQ(tokenizer.encode("aww ww."), (Ids{'a', 'w', 'w', ' ', kThink + 1, '.'}));
  EXPECT_EQ(tokenizer.encode("\n \n a"), (Ids{kThink + 2, kThink + 2, 'a'}));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  EXPECT_THAT(input_error_of([] { small_tokenizer().encode("ab\xFF"); }),
              HasSubstr("byte 2 is 0xFF"));
}

TEST(Tokenizer, DecodingUndoesEncodingOnSeveralThreads) {
  const auto check = [&tokenizer = small_tokenizer()](int seed) {
    const std::vector<std::string> parts{"a",     "b", "c", " ",          "\n",
                                         "<end>", "<", "é", "\U0001E4D0", std::string(1, '\0')};
    std::mt19937 random(seed);
    for (int round = 0; round < 200; ++round) {
      std::string text;
      for (int i = 0; i < round; ++i) text += parts[random() % parts.size()];
      EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
    }
  };
  const std::jthread other(check, 1);
  check(2);
}

TEST(Tokenizer, MergesALongRun) {
  EXPECT_EQ(small_tokenizer().encode(std::string(200'000, 'a')), Ids(100'000, kAa));
}

TEST(TokenizerFile, NamesWhatIsUnsupportedOrBroken) {
  const std::vector<std::array<std::string_view, 3>> cases{
      {R"("BPE")", R"("Unigram")", "model type \"Unigram\""},
      {R"("ignore_merges": false)", R"("byte_fallback": true)", "pre_tokenizer \"ByteLevel\""},
      {R"("ignore_merges": false)", R"("dropout": 0.1)", "dropout"},
      {R"("ignore_merges": false)", R"("end_of_word_suffix": "</w>")", "end_of_word_suffix"},
      {R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})", "normalizer \"NFKC\""},
      {R"("Split")", R"("Metaspace")", "pre_tokenizer \"Metaspace\""},
      {R"("Isolated")", R"("Contiguous")", "behavior \"Contiguous\""},
      {R"("ByteLevel", "use)", R"("Digits", "use)", "without \"ByteLevel\""},
      {R"({"type": "ByteLevel"})", R"({"type": "Fuse"})", "decoder \"Fuse\""},
      {R"(ssor": null)", R"(ssor": {"type": "BertProcessing"})", "BertProcessing"},
      {R"(\\p{L}+)", R"(\\w+)", R"(uses "\w")"},
      {R"(\\p{L}+)", R"(\\p{Han})", R"(uses "\p{Han}")"},
      {R"(\\p{L}+)", "[a&&b]", R"(uses "&&")"},
      {R"(\\p{L}+)", "a{1,3}+", R"(uses "}+")"},
      {R"(\\p{L}+)", "a*", "can match empty text"},
      {R"(\\p{L}+)", "(a", "pattern is broken"},
      {R"("a a")", R"("a q7")", "merge 2 needs the token \"q7\""},
      {R"("a a")", R"(["a"])", "is not a pair"},
      {R"("cab": 260)", R"("cab": 259)", "both have the id 259"},
      {R"("cab": 260)", R"("bc": 260)", "lists \"bc\" twice"},
      {R"("cab": 260)", R"("cab": -1)", "\"cab\" must be a whole number"},
      {R"("cab": 260)", R"("cab": 4000000000)", "ids must be below"},
      {R"("merges")", R"("other")", "\"merges\" is missing"},
      {"]}}", "]}", "not valid JSON"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(error_of_file(edited(from, to)),
                AllOf(HasSubstr("tokenizer.json: "), HasSubstr(std::string(message))));
  }
  EXPECT_THAT(error_of_file(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(error_of_file("[]"), HasSubstr("must be an object"));
  EXPECT_THAT(error_of_file(edited(R"("x": 120)", R"("xx": 120)",
                                   edited(R"("ignore_merges": false)", R"("unk_token": "a")"))),
              HasSubstr("unk_token"));
}

TEST(TokenizerFile, ADamagedFileLoadsOrIsRefused) {
  const std::string clean = small_tokenizer_json();
  std::mt19937 random(3);
  int refused = 0;
  constexpr int kRounds = 300;
  for (int round = 0; round < kRounds; ++round) {
    std::string json = clean;
    json[random() % json.size()] = "0a\" {[9"[random() % 7];
    try {
      EXPECT_FALSE(load_tokenizer(json).encode("abc <end>").empty());
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

TEST(Nfc, OrdersAndComposes) {
  EXPECT_EQ(bpe::to_nfc("cafe\u0301 s\u0307\u0323 \u1100\u1161\u11A8"), "caf\u00E9 \u1E69 \uAC01");
  EXPECT_EQ(bpe::to_nfc("\uAC00\u11A7"), "\uAC00\u11A7");
}

TEST(Utf8, ReplacesEachMaximalBrokenSequence) {
  // Table 3-8 of the Unicode standard, and then an overlong form, a surrogate and U+110000.
  EXPECT_EQ(replace_invalid_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
  for (const char* bytes : {"\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80"}) {
    EXPECT_EQ(replace_invalid_utf8(bytes), "\uFFFD\uFFFD\uFFFD");
  }
}

TEST(Utf8, Counts) {
  EXPECT_EQ(count_characters("aé€😀"), 4);
  EXPECT_EQ(count_unfinished_bytes("a\xF0\x9F\x98"), 3);
  EXPECT_EQ(count_unfinished_bytes("a😀"), 0);
  EXPECT_EQ(count_unfinished_bytes("a\xED\xA0"), 0);
}

}  // namespace
}  // namespace octavo
