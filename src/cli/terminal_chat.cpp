#include "cli/terminal_chat.h"

#include <algorithm>
#include <utility>

#include "base/mapped_file.h"
#include "checkpoint/generation_config.h"
#include "cli/answer.h"
#include "cli/terminal.h"
#include "engine/vision.h"
#include "image/decode.h"
#include "loader/model_text.h"

namespace octavo {

TerminalChat::TerminalChat(const RunCommand& command, const EngineOptions& options)
    : command_(command), engine_(options) {
  // Refuses a model without one before anything is typed.
  engine_.chat_template();
  clear();
  for (const std::string& path : command.images) attach_image(path);
}

void TerminalChat::clear() {
  conversation_ = {};
  images_.clear();
  attached_.clear();
  if (command_.system) conversation_.messages.push_back({"system", *command_.system});
}

void TerminalChat::attach_image(const std::string& path) {
  const Vision* vision = engine_.vision();
  if (vision == nullptr) throw_input_error("{}: this model reads only text.", path);
  const MappedFile file(path);
  try {
    const std::shared_ptr<const Image> image = vision->prepare(decode_image(file.text()));
    images_[image->digest] = image;
    attached_ += conversation_.images.add({.url = image->digest});
  } catch (const InputError& error) {
    throw_input_error("{} {}.", path, error.what());
  }
}

void TerminalChat::ask(const std::string& question, const std::atomic<bool>& interrupted) {
  Conversation next = conversation_;
  next.messages.push_back({"user", attached_ + question});
  Request request = fit_into_context(next);
  request.max_tokens =
      command_.max_tokens ? command_.max_tokens : engine_.generation_config().max_new_tokens;
  if (request.max_tokens > engine_.max_model_len()) request.max_tokens.reset();
  if (command_.temperature) request.sampling.temperature = *command_.temperature;
  if (command_.seed.value_or(-1) != -1) request.sampling.seed = *command_.seed;
  engine_.validate(request);
  if (next.messages.size() <= conversation_.messages.size())
    print_note("The oldest turns no longer fit, and are forgotten.");
  next.messages.push_back({"assistant", print_answer(engine_, std::move(request), interrupted)});
  conversation_ = std::move(next);
  attached_.clear();
}

// Drops the oldest turns until the answer has room.
Request TerminalChat::fit_into_context(Conversation& conversation) const {
  std::vector<ChatMessage>& messages = conversation.messages;
  const int context = engine_.max_model_len();
  const int answer_room = std::min(command_.max_tokens.value_or(context), context / 4);
  const int first_turn = command_.system ? 1 : 0;
  while (true) {
    Request request = encode(conversation);
    const bool has_old_turns = std::ssize(messages) > first_turn + 1;
    if (std::ssize(request.prompt) + answer_room <= context || !has_old_turns) return request;
    messages.erase(messages.begin() + first_turn, messages.begin() + first_turn + 2);
  }
}

Request TerminalChat::encode(Conversation conversation) const {
  std::vector<std::shared_ptr<const Image>> shown;
  conversation.images.for_each(conversation.messages, [&](const ImageSource& source) {
    shown.push_back(images_.at(source.url));
    return std::nullopt;
  });
  Request request = {
      .prompt = engine_.tokenizer().encode(engine_.text().render_chat(std::move(conversation))),
      .sampling = engine_.default_sampling()};
  if (shown.empty()) return request;
  if (const int most = engine_.vision()->max_images(); std::cmp_greater(shown.size(), most))
    throw_input_error("The chat has more images than the {} of --limit-mm-per-prompt.", most);
  request.images = engine_.vision()->place(std::move(shown), request.prompt);
  return request;
}

}  // namespace octavo
