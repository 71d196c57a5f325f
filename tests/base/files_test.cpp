#include "base/files.h"

#include <gmock/gmock.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "base/printable.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(JsonFile, ReadsAsPeopleSaveIt) {
  const TempFolder folder;
  const auto path = folder.write("a.json", "\xEF\xBB\xBF\r\n{\"b\": 1,\r\n \"a\": 2}\r\n\r\n");
  EXPECT_EQ(dump_json(read_json_object(path)), R"({"b":1,"a":2})");
}

TEST(JsonFile, NamesTheFileAndTheFault) {
  const TempFolder folder;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not valid JSON"},
      {"{\n\"a\": 1,\n}", "line 3"},
      {"{\"a\": 1e999}", "not valid JSON"},
      {"[]", "found array"},
      {"\xFF\xFE{", "UTF-16"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {std::string(100000, '['), "128 levels"},
  };
  for (const auto& [contents, words] : cases) {
    const auto path = folder.write("a.json", contents);
    EXPECT_THAT(input_error_of([&] { read_json_object(path); }),
                AllOf(HasSubstr(path.string()), HasSubstr(words)));
  }
  EXPECT_THAT(input_error_of([&] { read_text_file(folder.path()); }), HasSubstr("regular file"));
  EXPECT_THAT(input_error_of([&] { read_text_file(folder.path() / "x"); }), HasSubstr("No such"));
}

TEST(Json, LimitsCountNothingInsideStrings) {
  const std::string brackets = "\\\"" + std::string(1000, '[') + std::string(20000, ':');
  EXPECT_EQ(parse_json("[\"" + brackets + "\"]", "body").size(), 1);

  std::string wide = "{";
  for (int key = 0; key <= kMaxJsonObjectKeys; ++key) wide += fmt::format("\"{}\":0,", key);
  wide.back() = '}';
  EXPECT_THAT(input_error_of([&] { parse_json(wide, "body"); }), HasSubstr("16384 keys"));
}

TEST(MappedFile, CopyReportsAFileThatWasCutShort) {
  const TempFolder folder;
  const MappedFile file(folder.write("a", "abcdef"));
  std::array<std::byte, 2> out{};
  ASSERT_TRUE(file.copy(file.bytes().subspan(3, 2), out.data()));
  EXPECT_THAT(out, testing::ElementsAre(std::byte{'d'}, std::byte{'e'}));
  std::filesystem::resize_file(file.path(), 4);
  EXPECT_FALSE(file.copy(file.bytes().subspan(3, 2), out.data()));
}

TEST(Printable, KeepsTextOnOneLine) {
  EXPECT_EQ(escape_controls("a\n\x1b[é"), "a\\x0a\\x1b[é");
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'900), "1 MB");
  EXPECT_EQ(format_bytes(3'420'000'000), "3.42 GB");
}

TEST(Excerpt, IsNeverCutInsideACharacter) {
  std::string faces;
  for (int i = 0; i < 100; ++i) faces += "😀";
  const std::string_view text = faces;
  for (const std::string_view pad : {"a", "ab", "abc", "abcd"}) {
    EXPECT_EQ(excerpt(std::string(pad) + faces), fmt::format("{}{}...", pad, text.substr(0, 196)));
    EXPECT_EQ(quoted_excerpt(std::string(pad) + faces),
              fmt::format("'{}{}...'", pad, text.substr(0, 76)));
    EXPECT_EQ(excerpt_of_end(faces + std::string(pad)),
              fmt::format("...{}{}", text.substr(0, pad.size() == 4 ? 156 : 160), pad));
  }
  EXPECT_EQ(excerpt(std::string(300, '\x80')), std::string(200, '\x80') + "...");
  EXPECT_EQ(excerpt("a\nb"), "a\\x0ab");
}

TEST(Strings, OnlyAsciiChangesCaseAndOnlyWholeTextsAreNumbers) {
  EXPECT_EQ(lower_case("@AZ[É"), "@az[É");
  EXPECT_EQ(parse_number<int8_t>("-128"), -128);
  for (const char* text : {"", "128", "1 ", " 1", "1.0"}) EXPECT_FALSE(parse_number<int8_t>(text));
}

TEST(Folder, IsListedInOrderOrGivesAnError) {
  const TempFolder folder;
  for (const char* name : {"b", "c/inner", "a"}) folder.write(name, "");
  std::error_code error;
  EXPECT_THAT(list_folder(folder.path(), error), testing::ElementsAre("a", "b", "c"));
  EXPECT_FALSE(error);
  EXPECT_THAT(list_folder(folder.path() / "a", error), testing::IsEmpty());
  EXPECT_EQ(error, std::errc::not_a_directory);
}

}  // namespace
}  // namespace octavo
