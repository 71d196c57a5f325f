// What the gates ask, and how they read an answer.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace octavo::bench {

// Saved baselines hold the hashes of the answers under these names, so no field may change.
struct Question {
  const char* name;
  const char* text;
  int max_tokens;
};

inline constexpr Question kOkQuestion = {"ok", "Reply with exactly OK and nothing else.", 8};
inline constexpr Question kSumQuestion = {
    "arithmetic",
    "There are 9 boxes with 7 pencils in each, and 3 pencils are taken away. How many are left? "
    "Reply with the number only.",
    16};
inline constexpr Question kCopyQuestion = {
    "copy", "Repeat these three words exactly, and nothing else: lantern orbit pepper", 16};
inline constexpr Question kJsonQuestion = {
    "json",
    "Add 12 meters and 30 meters. Reply with only a JSON object that has the keys \"answer\" and "
    "\"unit\". The unit is \"meters\".",
    64};
inline constexpr Question kOpenQuestion = {"colours", "Name four colours.", 32};
inline constexpr std::array kShortQuestions = {kOkQuestion, kSumQuestion, kCopyQuestion,
                                               kJsonQuestion, kOpenQuestion};

// Its text follows the filler.
inline constexpr Question kNeedleQuestion = {
    "needle", "\n\nWhat is the secret code in the text above? Reply with the code only.", 64};
inline constexpr std::string_view kNeedleCode = "KESTREL-4827";
inline constexpr int kNeedleFillerTokens = 8192;

// The code goes between the two words nearest the middle of the filler.
std::string needle_prompt(std::string filler_text);

// Trimmed, and with one space for each run of white space.
std::string normalize(std::string_view answer);

// Whether an object in it has the answer to kJsonQuestion.
bool holds_json_answer(std::string_view answer);

}  // namespace octavo::bench
