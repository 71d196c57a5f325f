#include "cli/line_editor.h"

#include <histedit.h>
#include <langinfo.h>

#include <cerrno>
#include <chrono>
#include <clocale>
#include <new>
#include <string_view>

#include "cli/terminal.h"

namespace octavo {
namespace {

constexpr int kHistoryLines = 1000;

const char* current_prompt(EditLine* editor) {
  void* text = nullptr;
  el_get(editor, EL_CLIENTDATA, &text);
  return static_cast<const char*>(text);
}

// Far longer than the gaps in a paste, and shorter than those between a typist's keys.
constexpr std::chrono::milliseconds kPasteGap{25};
// Stands for libedit's own Enter, which a function can only reach through a key.
constexpr const char* kSubmitKeys = "\x18\x14";

// A line end that more input follows at once was pasted, and is part of the question.
unsigned char enter(EditLine* editor, int /*key*/) {
  if (!input_comes_within(kPasteGap)) {
    el_push(editor, kSubmitKeys);
    return CC_NORM;
  }
  return el_insertstr(editor, "\n") == 0 ? CC_REFRESH : CC_ERROR;
}

void bind_keys_for_pasting(EditLine* editor) {
  el_set(editor, EL_ADDFN, "octavo-enter", "Submit, unless the line end was pasted", enter);
  el_set(editor, EL_BIND, kSubmitKeys, "ed-newline", nullptr);
  for (const char* key : {"^J", "^M"}) el_set(editor, EL_BIND, key, "octavo-enter", nullptr);
  el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
}

// Under any other locale libedit drops or garbles what is not ASCII.
EditLine* open_utf8_editor() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(::nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
  return el_init("octavo", stdin, stderr, stderr);
}

}  // namespace

LineEditor::LineEditor()
    : history_(history_init(), history_end), editor_(open_utf8_editor(), el_end) {
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event{};
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_PROMPT, current_prompt);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_source(editor_.get(), nullptr);
  // Last, since `bind -v` or `bind -e` in ~/.editrc resets every key.
  bind_keys_for_pasting(editor_.get());
}

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  el_set(editor_.get(), EL_CLIENTDATA, prompt);
  int size = 0;
  const char* text = el_gets(editor_.get(), &size);
  if (text == nullptr) {
    const bool interrupted = size < 0 && errno == EINTR;
    std::fputc('\n', stderr);
    return interrupted ? std::optional<std::string>("") : std::nullopt;
  }
  std::string line = text;
  line.erase(line.find_last_not_of(" \t\r\n") + 1);
  HistEvent event{};
  if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace octavo
