#include "server/metrics.h"

#include <fmt/core.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "engine/engine_observer.h"
#include "engine/service.h"
#include "http/memory_budget.h"
#include "ops/batch.h"

namespace octavo {
namespace {

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;
using Buckets = Histogram::BucketBoundaries;

// 1, 2, 5, 10 and so on, in thousandths.
Buckets one_two_five(int64_t lowest_thousandths, int64_t highest_thousandths) {
  Buckets buckets;
  for (int64_t decade = lowest_thousandths; decade <= highest_thousandths; decade *= 10) {
    for (const int64_t step : {1, 2, 5}) {
      if (step * decade > highest_thousandths) break;
      buckets.push_back(static_cast<double>(step * decade) / 1000);
    }
  }
  return buckets;
}

double seconds(RequestRecord::Time::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

class Metrics::Series final : public EngineObserver {
 public:
  Series(const Service& engine, const std::string& model_name, bool caches_prefixes)
      : engine_(engine),
        labels_{{"model_name", model_name}, {"engine", "0"}},
        token_buckets_(one_two_five(1000, int64_t{1000} * engine.max_model_len())) {
    auto& finished =
        family(BuildCounter(), "vllm:request_success_total", "Requests that have ended.");
    for (const auto& [reason, name] :
         {std::pair(FinishReason::kStop, "stop"), std::pair(FinishReason::kLength, "length"),
          std::pair(FinishReason::kCancelled, "abort"), std::pair(FinishReason::kError, "error")}) {
      finished_[reason] = &finished.Add({{"finished_reason", name}});
    }
    family(BuildGauge(), "vllm:cache_config_info", "The KV cache's settings, as labels.")
        .Add({{"block_size", std::to_string(kPageTokens)},
              {"num_gpu_blocks", std::to_string(engine.stats().total_pages)},
              {"enable_prefix_caching", caches_prefixes ? "True" : "False"}})
        .Set(1);
  }

  void on_token(const RequestRecord& record, std::chrono::duration<double> gap) override {
    generation_tokens_.Increment();
    if (record.output_tokens > 1) return inter_token_.Observe(gap.count());
    first_token_.Observe(gap.count());
    prompt_tokens_.Increment(record.prompt_tokens);
  }

  void on_finish(const RequestRecord& record, FinishReason reason) override {
    finished_.at(reason)->Increment();
    // A request that was cut short would make the server look quicker than it is.
    if (reason != FinishReason::kStop && reason != FinishReason::kLength) return;
    if (record.output_tokens == 0) prompt_tokens_.Increment(record.prompt_tokens);
    const auto last = record.last_token.value_or(RequestRecord::Time::clock::now());
    const auto first = record.first_token.value_or(last);
    const auto scheduled = record.first_scheduled.value_or(first);
    end_to_end_.Observe(seconds(last - record.submitted));
    queue_.Observe(seconds(scheduled - record.submitted));
    prefill_.Observe(seconds(first - scheduled));
    decode_.Observe(seconds(last - first));
    inference_.Observe(seconds(last - scheduled));
    if (record.output_tokens > 1) {
      per_token_.Observe(seconds(last - first) / (record.output_tokens - 1));
    }
    prompt_lengths_.Observe(record.prompt_tokens);
    output_lengths_.Observe(record.output_tokens);
  }

  void count_reply(const Labels& labels) { replies_.Add(labels).Increment(); }

  void note_whole_server(size_t request_bytes) {
    raise(dropped_lines_.Add({}), dropped_log_lines());
    request_bytes_.Add({}).Set(static_cast<double>(request_bytes));
  }

  std::vector<prometheus::MetricFamily> collect() {
    const EngineStats stats = engine_.stats();
    raise(cache_queries_, stats.prefix_cache_queries);
    raise(cache_hits_, stats.prefix_cache_hits);
    raise(preemptions_, stats.preemptions);
    raise(drafts_, stats.drafts);
    raise(draft_tokens_, stats.draft_tokens);
    raise(accepted_tokens_, stats.accepted_tokens);
    running_.Set(stats.running_requests);
    waiting_.Set(stats.waiting_requests);
    cache_usage_.Set(static_cast<double>(stats.used_pages) / std::max(stats.total_pages, 1));
    evictable_pages_.Set(stats.evictable_pages);
    return registry_.Collect();
  }

 private:
  static void raise(Counter& counter, uint64_t total) {
    counter.Increment(static_cast<double>(total) - counter.Value());
  }

  template <class Builder>
  auto family(Builder builder, const char* name, const char* help)
      -> decltype(builder.Register(std::declval<prometheus::Registry&>())) {
    return builder.Name(name).Help(help).Labels(labels_).Register(registry_);
  }

  Gauge& gauge(const char* name, const char* help) {
    return family(BuildGauge(), name, help).Add({});
  }
  Counter& counter(const char* name, const char* help) {
    return family(BuildCounter(), name, help).Add({});
  }
  Histogram& times(const char* name, const char* help) {
    return family(BuildHistogram(), name, help).Add({}, one_two_five(1, 5'000'000));
  }
  Histogram& lengths(const char* name, const char* help) {
    return family(BuildHistogram(), name, help).Add({}, token_buckets_);
  }

  const Service& engine_;
  const Labels labels_;
  const Buckets token_buckets_;
  prometheus::Registry registry_;

  Gauge& running_ = gauge("vllm:num_requests_running", "Requests that hold a place in a step.");
  Gauge& waiting_ = gauge("vllm:num_requests_waiting", "Requests in the queue.");
  Gauge& cache_usage_ =
      gauge("vllm:kv_cache_usage_perc", "The share of pages that running requests hold, 0 to 1.");
  Gauge& evictable_pages_ =
      gauge("octavo:kv_cache_evictable_pages", "Pages that only the prefix cache holds.");
  prometheus::Family<Gauge>& request_bytes_ = family(BuildGauge(), "octavo:request_memory_bytes",
                                                     "What requests hold of their memory budget.");

  Counter& prompt_tokens_ = counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.");
  Counter& generation_tokens_ = counter("vllm:generation_tokens_total", "Tokens generated.");
  Counter& cache_queries_ =
      counter("vllm:prefix_cache_queries_total", "Tokens looked for in the prefix cache.");
  Counter& cache_hits_ = counter("vllm:prefix_cache_hits_total", "Tokens found there.");
  Counter& preemptions_ =
      counter("vllm:num_preemptions_total", "Times that a request gave up its pages.");
  Counter& drafts_ = counter("vllm:spec_decode_num_drafts_total", "Drafts that were checked.");
  Counter& draft_tokens_ = counter("vllm:spec_decode_num_draft_tokens_total", "Tokens in those.");
  Counter& accepted_tokens_ =
      counter("vllm:spec_decode_num_accepted_tokens_total", "Drafted tokens that were right.");
  prometheus::Family<Counter>& dropped_lines_ =
      family(BuildCounter(), "octavo:log_lines_dropped_total", "Lines that stderr could not take.");
  std::map<FinishReason, Counter*> finished_;
  prometheus::Family<Counter>& replies_ =
      family(BuildCounter(), "http_requests_total", "HTTP replies.");

  Histogram& first_token_ =
      times("vllm:time_to_first_token_seconds", "From arrival to the first token.");
  Histogram& inter_token_ = times("vllm:inter_token_latency_seconds", "Between two tokens.");
  Histogram& per_token_ = times("vllm:request_time_per_output_token_seconds",
                                "A request's mean time between two tokens.");
  Histogram& end_to_end_ =
      times("vllm:e2e_request_latency_seconds", "From arrival to the last token.");
  Histogram& queue_ = times("vllm:request_queue_time_seconds", "Before the first step.");
  Histogram& prefill_ =
      times("vllm:request_prefill_time_seconds", "From the first step to the first token.");
  Histogram& decode_ =
      times("vllm:request_decode_time_seconds", "From the first token to the last.");
  Histogram& inference_ =
      times("vllm:request_inference_time_seconds", "From the first step to the last token.");
  Histogram& prompt_lengths_ = lengths("vllm:request_prompt_tokens", "Tokens of a prompt.");
  Histogram& output_lengths_ = lengths("vllm:request_generation_tokens", "Tokens of an answer.");
};

void Metrics::add_model(Service& service, const std::string& name, bool caches_prefixes) {
  service.set_observer(
      models_.emplace_back(std::make_shared<Series>(service, name, caches_prefixes)));
}

void Metrics::count_reply(const std::string& method, const std::string& handler, int status) {
  models_.front()->count_reply(
      {{"method", method}, {"handler", handler}, {"status", fmt::format("{}xx", status / 100)}});
}

std::string Metrics::scrape() const {
  models_.front()->note_whole_server(budget_.used_bytes());
  // The format wants all lines of one name together.
  std::vector<prometheus::MetricFamily> all;
  for (const std::shared_ptr<Series>& model : models_) {
    for (prometheus::MetricFamily& own : model->collect()) {
      const auto known = std::ranges::find(all, own.name, &prometheus::MetricFamily::name);
      if (known == all.end()) {
        all.push_back(std::move(own));
      } else {
        known->metric.insert(known->metric.end(), own.metric.begin(), own.metric.end());
      }
    }
  }
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace octavo
