// Streams the first paragraph of a model's answer, then scores it.
#include <octavo/octavo.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: chat MODEL QUESTION\n";
    return 2;
  }
  const std::string question = argv[2];
  octavo::set_verbosity(octavo::Verbosity::kWarnings);
  const octavo::Model model(argv[1], {.quantization = "int8"});

  std::stop_source enough;
  const auto show = [&](std::string_view piece) {
    std::cout << piece << std::flush;
    if (piece.find('\n') != std::string_view::npos) enough.request_stop();
  };
  const octavo::Completion answer = model.chat(
      {{.role = "user", .content = question}},
      {.max_tokens = 200, .temperature = 0, .on_text = show, .cancel = enough.get_token()});

  std::cout << "\nperplexity: " << model.score(question + '\n' + answer.text).perplexity << '\n';
} catch (const octavo::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
