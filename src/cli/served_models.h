#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cli/commands.h"
#include "embed/embedder.h"
#include "engine/engine.h"
#include "server/catalog.h"

namespace octavo {

// The models of one server, loaded. They take turns on the cores, and share the free memory.
class ServedModels {
 public:
  struct Member {
    Service& service;
    std::string name;
    bool caches_prefixes;
  };

  // With the options of each command, as they are to be used. Throws an InputError.
  ServedModels(std::span<const ServeCommand> commands, std::vector<EngineOptions> options);

  const Catalog& catalog() const { return catalog_; }
  // Those that write text first.
  const std::vector<Member>& members() const { return members_; }

 private:
  void add_generator(const ServeCommand& command, const EngineOptions& options);
  void add_embedder(const ServeCommand& command, const EngineOptions& options,
                    const EmbedderPlan& plan);

  std::vector<std::unique_ptr<Engine>> engines_;
  std::vector<std::unique_ptr<Embedder>> embedders_;
  std::vector<Member> members_;
  Catalog catalog_;
};

}  // namespace octavo
