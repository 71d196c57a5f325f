#include "cli/line_editor.h"

#include <histedit.h>
#include <langinfo.h>

#include <cerrno>
#include <clocale>
#include <new>
#include <string_view>

namespace octavo {
namespace {

constexpr int kHistoryLines = 1000;

const char* prompt(EditLine* /*editor*/) { return "> "; }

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
  el_set(editor_.get(), EL_PROMPT, prompt);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_source(editor_.get(), nullptr);
}

std::optional<std::string> LineEditor::read_line() {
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
