// The keys are those of a localmaxxing.com record, and some of Octavo's own. Saved records and
// scripts depend on them: add to them, but never rename one. What is not known is null.
#include "bench/record.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <numeric>

#include "bench/stored_file.h"

namespace octavo::bench {
namespace {

double rounded(double value) { return std::round(value * 1000) / 1000; }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json gigabytes(std::optional<uint64_t> size_bytes) {
  return size_bytes ? Json(rounded(static_cast<double>(*size_bytes) / 1e9)) : Json();
}

// Fixes the keys and their order before any is filled in.
Json nulls(std::initializer_list<const char*> keys) {
  Json object;
  for (const char* key : keys) object[key] = nullptr;
  return object;
}

std::string utc_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

const char* name_of(Verdict verdict) {
  constexpr std::array kNames = {"passed", "failed", "skipped"};
  return kNames[static_cast<size_t>(verdict)];
}

RequestSize mean_size(const Level& level) {
  return {level.mean(&StreamTiming::prompt_tokens), level.mean(&StreamTiming::output_tokens)};
}

// Means over the level's streams.
Json speeds(const Level& level) {
  const RequestSize size = mean_size(level);
  const double cached = level.mean([](auto& stream) { return stream.cached_tokens.value_or(0); });
  return {{"promptTokens", std::lround(size.prompt_tokens)},
          {"outputTokens", std::lround(size.output_tokens)},
          {"prefillTokens", level.streams[0].cached_tokens ? Json(std::lround(cached)) : Json()},
          {"ttftMs", rounded(level.mean(&StreamTiming::ttft_ms))},
          {"tokSOut", rounded(level.mean(&StreamTiming::tok_s_out))},
          {"tokSTotal", rounded(level.mean(&StreamTiming::tok_s_total))},
          {"tokSPrefill", rounded(level.mean(&StreamTiming::tok_s_prefill))},
          {"tokSEndToEnd", rounded(level.mean(&StreamTiming::tok_s_end_to_end))}};
}

// "qwen3_5_moe" is of the family "Qwen".
std::string family_of(const std::string& architecture) {
  std::string family = architecture.substr(0, architecture.find_first_of("_0123456789"));
  if (!family.empty()) family[0] = static_cast<char>(std::toupper(family[0]));
  return family;
}

Json model_json(const Measurement& run) {
  Json model = nulls({"hfId", "family", "params", "activeParams", "isMoE", "architecture"});
  model["hfId"] = run.target.model;
  if (const auto& local = run.local) {
    model["family"] = family_of(local->architecture);
    model["params"] = rounded(static_cast<double>(local->parameters) / 1e9);
    model["activeParams"] = rounded(static_cast<double>(local->active_parameters) / 1e9);
    model["isMoE"] = local->active_parameters < local->parameters;
    model["architecture"] = local->architecture;
  }
  return model;
}

Json hardware_json(const Measurement& run) {
  Json hardware = nulls({"hwClass", "cpu", "ramGb", "os", "instructionSet", "threads", "gpuName",
                         "gpuCount", "vramGb", "powerWatts", "chipVendor", "chipFamily",
                         "chipVariant", "unifiedMemoryGb", "npuTops", "device", "driver"});
  hardware["cpu"] = or_null(run.hardware.cpu);
  hardware["ramGb"] = gigabytes(run.hardware.ram_bytes);
  hardware["os"] = or_null(run.hardware.os);
  if (!run.local) return hardware;
  hardware["instructionSet"] = or_null(run.local->instruction_set);
  hardware["threads"] = run.local->threads;
  const std::optional<DeviceUsed>& device = run.local->device;
  if (device) hardware.update({{"device", device->name}, {"driver", device->driver}});
  if (!device || !device->is_gpu) {
    hardware["hwClass"] = "CPU_ONLY";
    return hardware;
  }
  hardware.update({{"hwClass", device->own_bytes ? Json("DISCRETE_GPU") : Json()},
                   {"gpuName", device->name},
                   {"gpuCount", device->count},
                   {"vramGb", gigabytes(device->own_bytes)}});
  return hardware;
}

Json engine_json(const Measurement& run) {
  return {{"engineName", or_null(run.target.engine_name)},
          {"engineVersion", or_null(run.target.engine_version)},
          {"quantization", run.local ? Json(run.local->quantization) : Json()},
          {"backend", run.local ? Json(run.local->backend) : Json()}};
}

Json flags_json(const std::optional<LocalServer>& local) {
  Json flags = nulls({"commandSnippet",
                      "extraFlags",
                      "tensorParallel",
                      "pipelineParallel",
                      "kvCacheDtype",
                      "gpuMemUtil",
                      "attentionBackend",
                      "prefillChunkSize",
                      "engineQuant",
                      "maxRunningSeqs",
                      "concurrency",
                      "temperature",
                      "flashAttn",
                      "chunkedPrefill",
                      "contBatching",
                      "prefixCaching",
                      "specDecoding",
                      "mtpEnabled",
                      "topP",
                      "topK",
                      "minP",
                      "repeatPenalty",
                      "specMethod",
                      "specNumTokens",
                      "ropeScaling"});
  flags["concurrency"] = 1;
  flags["temperature"] = 0;
  if (!local) return flags;
  flags.update({{"commandSnippet", local->command},
                {"extraFlags", local->flags},
                {"tensorParallel", local->ranks},
                {"pipelineParallel", 1},
                {"kvCacheDtype", local->kv_cache_dtype},
                {"gpuMemUtil", or_null(local->memory_share)},
                {"prefillChunkSize", local->step_tokens},
                {"engineQuant", or_null(local->quant_method)},
                {"maxRunningSeqs", local->max_running_requests},
                {"chunkedPrefill", true},
                {"contBatching", true},
                {"prefixCaching", false},
                {"specDecoding", local->draft_method.has_value()},
                {"mtpEnabled", local->draft_method == "mtp"},
                {"specMethod", or_null(local->draft_method)},
                {"specNumTokens", local->draft_method ? Json(local->max_drafts) : Json()}});
  return flags;
}

Json latency_json(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const double sum = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  Json latency = {{"mean", rounded(1000 * sum / static_cast<double>(seconds.size()))}};
  for (const int percent : {50, 90, 99}) {
    latency[fmt::format("p{}", percent)] = rounded(1000 * percentile(seconds, percent));
  }
  return latency;
}

Json arithmetic_share(const std::optional<LocalServer>& local, RequestSize size, double seconds) {
  if (!local || !local->limits || !local->limits->arithmetic) return nullptr;
  return rounded(arithmetic_seconds(local->cost, size, *local->limits->arithmetic) / seconds);
}

Json level_json(const Level& level, const std::optional<LocalServer>& local) {
  std::vector<double> first_chunks_s;
  std::vector<double> gaps_s;
  for (const StreamTiming& stream : level.streams) {
    first_chunks_s.push_back(stream.first_chunk_s);
    gaps_s.insert(gaps_s.end(), stream.gaps_s.begin(), stream.gaps_s.end());
  }
  const RequestSize size = mean_size(level);
  const double rate = level.requests_per_s();
  return {{"concurrency", level.concurrency},
          {"requests", level.streams.size()},
          {"seconds", rounded(level.seconds)},
          {"throughputOut", rounded(rate * size.output_tokens)},
          {"throughputTotal", rounded(rate * (size.prompt_tokens + size.output_tokens))},
          {"tokSOut", rounded(level.mean(&StreamTiming::tok_s_out))},
          {"ttftMs", latency_json(first_chunks_s)},
          {"itlMs", latency_json(gaps_s)},
          {"arithmeticShare", arithmetic_share(local, size, 1 / rate)}};
}

Json limits_json(const Measurement& run) {
  if (!run.local) return nullptr;
  const std::optional<MachineLimits>& limits = run.local->limits;
  const Level& alone = run.levels.front();
  const RequestSize size = mean_size(alone);
  const double token_bytes = decode_bytes_per_token(run.local->cost, size);
  const double decode_gb_s = alone.mean(&StreamTiming::tok_s_out) * token_bytes / 1e9;
  const ArithmeticRates* rates = limits && limits->arithmetic ? &*limits->arithmetic : nullptr;
  return {{"readGbS", limits ? Json(rounded(limits->read_gb_s)) : Json()},
          {"int8GopS", rates ? Json(rounded(rates->int8_gop_s)) : Json()},
          {"fp32GflopS", rates ? Json(rounded(rates->float_gflop_s)) : Json()},
          {"decodeBytesPerToken", std::llround(token_bytes)},
          {"decodeShare", limits ? Json(rounded(decode_gb_s / limits->read_gb_s)) : Json()},
          {"prefillShare", arithmetic_share(run.local, {size.prompt_tokens, 1},
                                            alone.mean(&StreamTiming::first_chunk_s))}};
}

Json profile_json(const std::optional<LocalServer>& local) {
  Json profile;
  if (!local) return profile;
  for (const OperationTime& time : local->profile) {
    profile.push_back({{"operation", time.name},
                       {"prefillMs", rounded(1000 * time.prefill_s)},
                       {"decodeMsPerToken", rounded(1000 * time.decode_s_per_token)}});
  }
  return profile;
}

Json gates_json(const GateReport& report) {
  Verdict overall = report.names_of(Verdict::kFailed).empty() ? Verdict::kPassed : Verdict::kFailed;
  if (report.gates.empty()) overall = Verdict::kSkipped;
  Json results = Json::array();
  for (const Gate& gate : report.gates) {
    results.push_back(
        {{"name", gate.name}, {"status", name_of(gate.verdict)}, {"detail", or_null(gate.detail)}});
  }
  const int filler_tokens = report.answers.needle_filler_tokens;
  return {{"status", name_of(overall)},
          {"results", results},
          {"needleFillerTokens", filler_tokens > 0 ? Json(filler_tokens) : Json()},
          {"hashes", report.answers.hashes}};
}

std::string notes(const Measurement& run) {
  std::string text = fmt::format(
      "Streamed /v1/completions at temperature 0, one request at a time: a warm-up, then the mean "
      "of {}.",
      run.workload.repeats);
  if (run.gates.gates.empty()) text += " The quality gates were not run.";
  for (const Verdict verdict : {Verdict::kFailed, Verdict::kPassed, Verdict::kSkipped}) {
    const std::string names = run.gates.names_of(verdict);
    if (!names.empty()) text += fmt::format(" Gates {}: {}.", name_of(verdict), names);
  }
  for (const std::string& deviation : find_deviations(run)) text += ' ' + deviation;
  return text;
}

}  // namespace

std::string record_text(const Measurement& measurement) {
  const std::optional<LocalServer>& local = measurement.local;
  const Level& alone = measurement.levels.front();
  Json record = start_stored(kRecordFormat);
  record["createdAt"] = utc_time();
  record.update(speeds(alone));
  record.update({{"contextLength", or_null(measurement.target.context_tokens)},
                 {"batchSize", 1},
                 {"peakVramGb", nullptr},
                 {"peakRamGb", gigabytes(local ? local->peak_resident_bytes : std::nullopt)},
                 {"modelRevision", or_null(local ? local->revision : "")},
                 {"server", or_null(local ? "" : measurement.target.endpoint.origin())},
                 {"notes", notes(measurement)},
                 {"model", model_json(measurement)},
                 {"hardware", hardware_json(measurement)},
                 {"engine", engine_json(measurement)},
                 {"engineFlags", flags_json(local)},
                 {"gates", gates_json(measurement.gates)},
                 {"limits", limits_json(measurement)},
                 {"profile", profile_json(local)}});
  for (const StreamTiming& stream : alone.streams) {
    Json run = speeds({.streams = {stream}});
    run["firstChunkTokens"] = stream.first_chunk_tokens;
    record["runs"].push_back(run);
  }
  for (const Level& level : measurement.levels)
    record["levels"].push_back(level_json(level, local));
  return stored_text(record);
}

}  // namespace octavo::bench
