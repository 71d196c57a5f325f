// What each command is asked to do. They throw an InputError, which `main` reports.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "http/http_server.h"
#include "loader/engine_options.h"
#include "server/access.h"
#include "server/route.h"

namespace octavo {

struct ServeCommand {
  EngineOptions engine;
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  std::vector<std::string> served_model_names;
  // Running and waiting together.
  std::optional<int> max_num_queued_reqs;
  HttpLimits limits;
  AccessOptions access;
  RouteSettings routes;
  bool disable_access_log = false;
  // Those that a config file lists. Of each, only what is a model's own counts.
  std::vector<ServeCommand> models;
  // For the log: which flags and variables have no effect.
  std::vector<std::string> notes;
  // If set, it is given the server's URL in place of the example that is printed.
  std::function<void(const std::string&)> on_ready;

  std::span<const ServeCommand> each_model() const {
    return models.empty() ? std::span(this, 1) : models;
  }
  std::vector<std::string> model_names() const {
    return served_model_names.empty() ? std::vector{engine.model} : served_model_names;
  }
};

struct RunCommand {
  EngineOptions engine;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  // Files that go with the first question.
  std::vector<std::string> images;
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<int64_t> seed;
};

struct InspectCommand {
  EngineOptions engine;
  bool json = false;
};

struct PullCommand {
  EngineOptions engine;
};

struct ListCommand {
  HubOptions hub;
  bool json = false;
};

// For --help and --version.
struct PrintCommand {
  std::string text;
};

void execute(const ServeCommand& command);
void execute(const RunCommand& command);
void execute(const InspectCommand& command);
void execute(const PullCommand& command);
void execute(const ListCommand& command);
void execute(const PrintCommand& command);

}  // namespace octavo
