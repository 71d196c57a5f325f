#include "cli/word_wrap.h"

#include <gtest/gtest.h>

#include <random>

#include "cli/flag_values.h"

namespace octavo {
namespace {

std::string wrapped(std::string_view text, int columns, size_t piece_bytes = 1000) {
  WordWrap wrap(columns);
  std::string out;
  for (size_t at = 0; at < text.size(); at += piece_bytes)
    out += wrap.push(text.substr(at, piece_bytes));
  return out + wrap.finish();
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

TEST(WordWrap, BreaksBetweenWordsAndKeepsIndents) {
  EXPECT_EQ(wrapped("one two three\n  four é five", 8), "one two\nthree\n  four é\nfive");
  EXPECT_EQ(wrapped("日本語です", 4), "日本\n語で\nす");
  EXPECT_EQ(wrapped("a  b \n", 0), "a  b \n");
}

TEST(WordWrap, NoLineIsTooLongAndNoLetterIsLostHoweverTheTextArrives) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text(random() % 200, ' ');
    for (char& c : text) c = "abcdefg  \n"[random() % 10];
    const int columns = 3 + static_cast<int>(random() % 20);
    const std::string whole = wrapped(text, columns);
    EXPECT_EQ(wrapped(text, columns, 1 + random() % 5), whole);
    EXPECT_EQ(without_blanks(whole), without_blanks(text));
    for (const std::string& line : split_at('\n', whole))
      EXPECT_LE(std::ssize(line), columns) << text;
  }
}

}  // namespace
}  // namespace octavo
