#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"
#include "base/text_file.h"
#include "bench/connection.h"
#include "bench/event_stream.h"
#include "bench/filler.h"
#include "bench/plots.h"
#include "bench/questions.h"
#include "bench/record.h"
#include "bench/saved_record.h"
#include "bench/stored_file.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Fields record_of(const Measurement& run) { return parse_record(record_text(run), "test").fields; }

StreamTiming stream_of(double first_chunk_s, double end_s, std::vector<double> gaps_s = {0.01}) {
  return {.prompt_tokens = 512,
          .output_tokens = 512,
          .first_chunk_tokens = 1,
          .first_chunk_s = first_chunk_s,
          .end_s = end_s,
          .gaps_s = std::move(gaps_s)};
}

// The times and rates of a record that localmaxxing.com approved in June 2026.
TEST(Record, GivesThePublishedRatesFromThePublishedTimes) {
  const Fields record = record_of({.levels = {{1, {stream_of(0.076454, 5.215834)}, 5.215834}}});
  EXPECT_EQ(record.number("ttftMs"), 76.454);
  EXPECT_EQ(record.number("tokSOut"), 99.428);
  EXPECT_EQ(record.number("tokSTotal"), 196.325);
  EXPECT_NEAR(*record.number("tokSEndToEnd"), 98.16, 0.005);
}

TEST(Record, AveragesRatesAndPoolsLatencies) {
  const Level alone = {1, {stream_of(1, 2), stream_of(2, 6)}, 8};
  const Level busy = {2, {stream_of(1, 4, {0.004, 0.001}), stream_of(3, 4, {0.010, 0.002})}, 4};
  const Fields record = record_of({.levels = {alone, busy}});
  EXPECT_EQ(record.number("tokSOut"), (511 + 511 / 4.0) / 2);
  EXPECT_EQ(record.number("tokSPrefill"), (512 + 256) / 2);

  const Fields level = record.list("levels").at(1);
  EXPECT_EQ(level.number("throughputOut"), 256);
  EXPECT_EQ(level.number("ttftMs.p90"), 2800);
  // numpy.percentile([4, 1, 10, 2], [50, 90, 99])
  EXPECT_EQ(level.number("itlMs.p50"), 3);
  EXPECT_EQ(level.number("itlMs.p90"), 8.2);
  EXPECT_EQ(level.number("itlMs.p99"), 9.82);
}

TEST(Record, SaysWhenAStreamWasBuffered) {
  EXPECT_THAT(find_deviations({.levels = {{1, {stream_of(1, 2, {0, 0.1})}, 2}}}), ElementsAre());
  EXPECT_THAT(find_deviations({.levels = {{1, {stream_of(1, 2, {0, 0})}, 2}}}),
              ElementsAre(HasSubstr("in one piece")));
}

TEST(Record, SharesAreWorkOverTheLimit) {
  const TokenCost cost = {.fixed_bytes = 1e8,
                          .layers = {.int8_ops = 2e8},
                          .head = {.float_ops = 1e9},
                          .kv_bytes_per_position = 1e5,
                          .attention_ops_per_position = 1e5};
  const LocalServer local = {.cost = cost, .limits = MachineLimits{20, ArithmeticRates{100, 50}}};
  const Fields record = record_of({.levels = {{1, {stream_of(2, 12)}, 12}}, .local = local});
  EXPECT_EQ(record.number("limits.decodeBytesPerToken"), 1e8 + 768e5);
  EXPECT_NEAR(*record.number("limits.decodeShare"), 51.1 * 0.1768 / 20, 0.001);
  EXPECT_NEAR(*record.number("limits.prefillShare"), (1.024 + 0.02 + 0.2627) / 2, 0.001);
  EXPECT_NEAR(*record.list("levels").at(0).number("arithmeticShare"), (2.046 + 10.24 + 1.0476) / 12,
              0.001);
}

TEST(Timing, ARoundLastsFromItsFirstRequestToItsLastEnd) {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  const std::vector<StreamTiming> streams = {{.sent = start + 2s, .end_s = 3},
                                             {.sent = start, .end_s = 4}};
  EXPECT_EQ(seconds_spanned(streams), 5);
}

TEST(EventStream, EventsAreTheSameHoweverTheBytesAreCut) {
  const std::string_view bytes =
      ": keep-alive\n\ndata: one\n\nevent: x\r\ndata:two\r\ndata:  lines\r\n\r\ndata: 3\r\rdata: "
      "cut";
  for (uint64_t seed = 0; seed < 200; ++seed) {
    EventStream stream;
    std::vector<std::string> events;
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = 1 + random_bits(seed, at) % (1 + seed % 20);
      std::ranges::copy(stream.read(bytes.substr(at, size)), std::back_inserter(events));
    }
    ASSERT_THAT(events, ElementsAre("one", "two\n lines", "3")) << seed;
  }
  EXPECT_THAT(input_error_of([] { EventStream().read(std::string(kMaxReplyBytes + 1, 'a')); }),
              HasSubstr("more than"));
}

TEST(Filler, HasExactlyTheTokensAskedForAfterFewCounts) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const int tokens = 16 + static_cast<int>(random_bits(seed, 0) % 3000);
    const size_t piece_bytes = 1 + seed % 9;
    int counts = 0;
    // A token starts at each space, and within a word after so many bytes.
    const auto count = [&](const std::string& text) {
      ++counts;
      int found = 1;
      for (size_t at = 0, run = 0; at < text.size(); ++at, ++run) {
        if (text[at] == ' ') run = 0;
        found += run % piece_bytes == 0 ? 1 : 0;
      }
      return found;
    };
    const FittedText fitted = fit_filler("123. ", tokens, 0, count);
    EXPECT_LE(counts, 10) << seed;
    EXPECT_TRUE(fitted.text.starts_with("123. "));
    ASSERT_EQ(std::pair(fitted.tokens, count(fitted.text)), std::pair(tokens, tokens)) << seed;
  }
}

TEST(Filler, EndsForCountsThatMakeNoSense) {
  for (const int always : {0, 7, 1 << 28}) {
    const FittedText fitted = fit_filler("", 100, 0, [&](const std::string&) { return always; });
    EXPECT_EQ(fitted.tokens, always);
    EXPECT_LE(fitted.text.size(), 1600);
  }
}

TEST(Questions, JsonIsFoundAmongOtherTextAndJudgedByItsValues) {
  for (const char* right : {R"({"answer": 42, "unit": "meters"})",
                            R"(Here {it} is: ```json {"unit":"meters","answer":"42"} ``` {})",
                            R"({"result": {"answer": 42.0, "unit": "meters", "note": "}"}})"}) {
    EXPECT_TRUE(holds_json_answer(right)) << right;
  }
  for (const char* wrong :
       {"", "42 meters", R"({"answer": 41, "unit": "meters"})", R"({"answer": 42, "unit": "feet"})",
        R"({"answer": 42})", R"({"answer": 42, "unit": "meters")", "{answer: 42, unit: meters}"}) {
    EXPECT_FALSE(holds_json_answer(wrong)) << wrong;
  }
  EXPECT_EQ(normalize("\n a \t b\r\n\r\nc "), "a b c");
}

TEST(Endpoint, TakesAUrlAsPeopleWriteIt) {
  for (const std::string end :
       {"", "/", "/v1", "/v1/", "/v1/completions", "/v1/chat/completions"}) {
    EXPECT_EQ(server_root("http://host:81" + end), "http://host:81");
    EXPECT_EQ(server_root("https://chat/proxy" + end), "https://chat/proxy");
    EXPECT_EQ(server_root("http://v1" + end), "http://v1");
  }
  for (const char* url :
       {"host:80/secret", "ftp://secret", "http://a:secret@b", "http://a?secret"}) {
    const std::string message = input_error_of([&] { server_root(url); });
    EXPECT_THAT(message, Not(testing::AnyOf(HasSubstr("secret"), HasSubstr("nothing")))) << url;
  }
}

TEST(Endpoint, KnowsLoopbackAndHidesItsKey) {
  for (const char* url : {"http://localhost:1", "http://127.0.0.2", "https://[::1]:80/a"}) {
    EXPECT_TRUE(Endpoint{url}.is_loopback()) << url;
  }
  for (const char* url : {"http://127.example", "http://localhost.example", "http://[::12]"}) {
    EXPECT_FALSE(Endpoint{url}.is_loopback()) << url;
  }
  EXPECT_EQ(Endpoint{.api_key = "key"}.quote("key\nkeykey"), "[key]\\x0a[key][key]");
  // The cut at 200 bytes would leave the key's start.
  EXPECT_THAT(Endpoint{.api_key = "secret"}.quote(std::string(196, ' ') + "secret"),
              Not(HasSubstr("sec")));
}

TEST(Hardware, ComesFromTheSystemsFiles) {
  const TempFolder root;
  EXPECT_EQ(read_hardware(root.path()).ram_bytes, std::nullopt);
  root.write("proc/cpuinfo", "model\t\t: 1\nmodel name\t: Some CPU @ 2GHz\nmodel name\t: Other\n");
  root.write("proc/meminfo", "MemTotal:       16384 kB\n");
  root.write("etc/os-release", "NAME=x\nPRETTY_NAME=\"Some Linux (1)\"\n");
  const Hardware hardware = read_hardware(root.path());
  EXPECT_EQ(hardware.cpu, "Some CPU @ 2GHz");
  EXPECT_EQ(hardware.os, "Some Linux (1)");
  EXPECT_EQ(hardware.ram_bytes, 16 << 20);
}

TEST(StoredFile, IsReplacedWholeAndThroughALink) {
  namespace fs = std::filesystem;
  const TempFolder folder;
  const fs::path file = folder.write("file", "old");
  fs::create_hard_link(file, folder.path() / "old");
  fs::create_symlink("file", folder.path() / "link");
  replace_file(folder.path() / "link", "ol", "new");
  EXPECT_EQ(read_text_file(file), "new");
  EXPECT_EQ(read_text_file(folder.path() / "old"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 3);

  fs::create_symlink("nothing", folder.path() / "loose");
  for (const fs::path& path :
       {folder.path(), file / "a", folder.path() / "missing/a", folder.path() / "loose"}) {
    EXPECT_THAT(input_error_of([&] { check_replaceable(path, ""); }), HasSubstr("cannot write"))
        << path;
  }
}

TEST(Plots, LengthsAreProportionalAndZerosDrawNoNan) {
  const std::string bars = bar_plot("t", {{"a", 10}, {"b", 2.5}});
  EXPECT_THAT(bars, testing::AllOf(HasSubstr(R"(width="384.0")"), HasSubstr(R"(width="96.0")")));
  EXPECT_THAT(curve_plot("t", {{"a", {{1, 0}, {16, 10}}}}), HasSubstr("149.0,185.0 343.0,10.0"));
  EXPECT_THAT(bar_plot("t", {{"a", 0}}) + curve_plot("t", {{"a", {{1, 0}, {2, 0}}}}),
              Not(HasSubstr("nan")));
}

}  // namespace
}  // namespace octavo::bench
