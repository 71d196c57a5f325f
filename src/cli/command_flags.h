// Which flags each command has. The readers write to the command, which must outlive the table.
#pragma once

#include <span>

#include "cli/command_line.h"
#include "cli/flag_table.h"

namespace octavo {

// Those that say which files a model has, and what it runs on.
void add_source_flags(FlagTable& table, EngineOptions& engine);
// Those, and the ones that say how the model runs.
void add_model_flags(FlagTable& table, EngineOptions& engine);

// Those for adapters and for vectors, and those for images.
void add_task_flags(FlagTable& table, EngineOptions& engine);
void add_image_flags(FlagTable& table, EngineOptions& engine);

// --hf-overrides and --speculative-config, each with the flags that set one of its keys.
void add_override_flags(FlagTable& table, EngineOptions& engine);
void add_speculation_flags(FlagTable& table, EngineOptions& engine);

void add_flags(FlagTable& table, ServeCommand& serve);
// Once the table's values are read: each listed model starts from them.
void read_listed_models(std::span<const ListedModel> listed, ServeCommand& serve);
void add_flags(FlagTable& table, RunCommand& run);
void add_flags(FlagTable& table, EvalCommand& eval);
void add_flags(FlagTable& table, QuantizeCommand& command);
// After the values are read. Throws a UsageError.
void check_flags(const QuantizeCommand& command);
void add_flags(FlagTable& table, InspectCommand& inspect);
void add_flags(FlagTable& table, PullCommand& pull);
void add_flags(FlagTable& table, ListCommand& list);
void add_flags(FlagTable& table, SelfTestCommand& test);

// The flags of `vllm serve` that only leave a note in `notes`, or are refused with a reason.
void add_unused_vllm_flags(FlagTable& table, std::vector<std::string>& notes);

// vLLM's variables, for what no flag has set.
void read_environment(ServeCommand& serve);

}  // namespace octavo
